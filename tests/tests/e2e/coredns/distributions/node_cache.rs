//! node-local-dns, judged as the CoreDNS that its image embeds.

use serde_json::{Value, json};

use super::{assert_complains, complaints, has_manifests, objects, plan_of, run};

const TEMPLATE: &str = "cluster.local:53 {
    bind __PILLAR__LOCAL__DNS__ __PILLAR__DNS__SERVER__
    forward . 10.96.0.10
    health __PILLAR__LOCAL__DNS__:8080
}
in-addr.arpa:53 {
    bind 169.254.20.10
    forward . __PILLAR__CLUSTER__DNS__
}
.:53 {
    bind 169.254.20.10
    forward . __PILLAR__UPSTREAM__SERVERS__
    prometheus :9253
}
";

fn container(objects: &mut [Value]) -> &mut Value {
    &mut objects[1]["spec"]["template"]["spec"]["containers"][0]
}

/// A sound one, beside the DNS Service that it forwards to.
fn sound() -> Vec<Value> {
    let mut objects = objects("node-local-dns");
    objects[0]["data"]["Corefile"] = TEMPLATE.into();
    let args =
        ["-localip", "169.254.20.10", "-conf", "/etc/Corefile", "-upstreamsvc", "upstream", "-skipteardown=true"];
    container(&mut objects)["args"] = json!(args);
    container(&mut objects)["ports"] = json!([{ "name": "dns", "containerPort": 53 }]);
    container(&mut objects)["securityContext"] = json!({ "runAsNonRoot": true });
    let (metadata, spec) = (json!({ "name": "kube-dns" }), json!({ "clusterIP": "10.96.0.10" }));
    objects.push(json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec }));
    objects
}

#[test]
fn its_own_placeholders_flags_and_template_pass_in_silence() {
    if !has_manifests() {
        return;
    }
    let mut objects = sound();
    run("corefile-check - --strict", &objects).success().says("loads on CoreDNS 1.11.3");
    let output = run("coredns-plan -f - --deployment node-local-dns --to 1.26.7", &objects).exits(1);
    assert_eq!((plan_of(&output)["status"].as_str(), complaints(&output).len()), (Some("unknown"), 1), "{output}");

    // kubespray mounts the finished Corefile instead.
    objects[1]["spec"]["template"]["spec"]["volumes"][0]["configMap"]["items"][0]["path"] = "Corefile".into();
    assert_complains(&run("corefile-check -", &objects).exits(1), "/etc/coredns/Corefile.base");
    container(&mut objects)["args"][3] = "/etc/coredns/Corefile".into();
    run("corefile-check - --strict", &objects).success();

    // The admin replaces this one.
    objects[0]["data"]["Corefile"] = TEMPLATE.replace("cluster.local", "__PILLAR__DNS__DOMAIN__").into();
    assert_complains(&run("corefile-check -", &objects).success(), "warning corefile-not-checked");
}

#[test]
fn it_has_only_the_plugins_and_options_of_its_build() {
    if !has_manifests() {
        return;
    }
    let check = |image: &str| {
        let mut objects = objects("node-local-dns");
        container(&mut objects)["image"] = image.into();
        run("corefile-check -", &objects)
    };
    let output = check("registry.k8s.io/dns/k8s-dns-node-cache:1.26.4").exits(1).says("CoreDNS 1.11.3");
    assert_eq!(complaints(&output).len(), 2, "{output}");
    assert_complains(&output, "error corefile-unknown-plugin: node-cache is built without the plugin `acl`");
    assert_complains(&output, "`failover`");

    let output = check("rancher/hardened-dns-node-cache:1.26.7-build20251016").success().says("CoreDNS 1.13.1");
    assert_complains(&output, "warning corefile-not-checked");
    assert_eq!(plan_of(&check("registry.k8s.io/dns/k8s-dns-node-cache:1.99.0").exits(1))["status"], "unknown");
}

#[test]
fn its_flags_are_those_of_its_tag() {
    if !has_manifests() {
        return;
    }
    for (args, complaint) in [
        ("-localip ::1 -conf /etc/Corefile -reloadwithsignal", "error coredns-argument: node-cache 1.26.4 has no flag"),
        ("-localip ::1 -conf /etc/Corefile -other", "warning coredns-argument: the flag `-other` was not checked"),
        ("-conf /etc/Corefile", "error coredns-argument: node-cache is given no `-localip`"),
    ] {
        let mut objects = sound();
        container(&mut objects)["args"] = args.split(' ').collect();
        assert_complains(&run("corefile-check -", &objects), complaint);
    }
}
