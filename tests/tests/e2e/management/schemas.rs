//! Kinds and fields that only the server can tell about.

use kcp_tests::management::Management;
use kcp_tests::management::releases::{CERT_MANAGER, CLUSTER_API, CORE, Releases};
use kcp_tests::{Run, proxy};

use super::{assert_writes_nothing, providers::assert_at};

#[test]
fn a_kind_goes_by_the_plural_that_the_server_has() {
    let site = Management::start(Releases::small());
    let extra = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hostfirmwaresettings.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: HostFirmwareSettings, plural: hostfirmwaresettings}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
{apiVersion: example.com/v1, kind: HostFirmwareSettings, metadata: {name: default, namespace: cert-manager}}
";
    for version in CERT_MANAGER {
        let file = format!("cert-manager/{version}/cert-manager.yaml");
        site.releases.write(&file, &(std::fs::read_to_string(site.releases.root().join(&file)).unwrap() + extra));
    }
    let no_rights = proxy::Proxy::start(&site.cluster, |request| {
        // A review that does not say `allowed`.
        if request.path.contains("accessreviews") { proxy::refusal(201, "") } else { request.forward() }
    });
    for (version, verb) in CERT_MANAGER.into_iter().zip(["create", "patch"]) {
        let apply = format!("cert-manager-apply --to {version}");
        let refused = site.command(&apply).arg("--yes").env("KUBECONFIG", &no_rights.kubeconfig).run();
        refused.exits(1).says(&format!("{verb} hostfirmwaresettings.example.com "));
        site.run(&format!("{apply} --yes")).success();
        let object = site.cluster.get("/apis/example.com/v1/namespaces/cert-manager/hostfirmwaresettings/default");
        assert!(object["metadata"]["annotations"].to_string().contains(version));
        assert_writes_nothing(&site, &apply);
    }
}

#[test]
fn a_field_that_the_server_does_not_know_is_dropped_by_every_write() {
    let site = Management::start(Releases::small());
    for version in CLUSTER_API {
        site.releases.edit(&CORE, version, |text| {
            text.replace("        args:\n", "        futureField: {a: 1}\n        args:\n")
                .replace("verbs: [create]}", "verbs: [create], later: true}")
        });
    }
    for version in CLUSTER_API {
        let output = site.run(&format!("providers-apply --yes -b - -c - --core cluster-api:{version}")).success();
        output.says("unknown field \"spec.template.spec.containers[0].futureField\"").says("rules[0].later");
        assert_at(&site, &CORE, version);
    }
    // A value of the wrong type is still refused, and at once.
    site.releases.edit(&CORE, CLUSTER_API[1], |text| text.replace("futureField", "workingDir"));
    site.run("providers-apply --yes --core cluster-api").exits(1).says("workingDir").says("Nothing was changed");
}
