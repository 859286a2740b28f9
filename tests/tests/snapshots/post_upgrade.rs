use kcp_tests::post_upgrade::{CONTROL_PLANE, MASTER, kubelet_config_of, node, rbac_of_1_7, token};

use crate::{
    inputs::{OUTDATED, healthy},
    transcript::Transcript,
};

#[test]
fn plans() {
    let mut run = Transcript::new();
    run.write("healthy.yaml", &healthy());
    run.write("old/cluster.yaml", OUTDATED);
    run.write_objects("old/rbac.yaml", &rbac_of_1_7());
    run.write_objects("old/kubelet.yaml", &kubelet_config_of(22));
    run.write_objects("old/token.yaml", &[token("abcdef", true, None)]);
    run.write_objects("old/node.yaml", &[node("first", "v1.22.4", &[MASTER], &[MASTER])]);
    run.write_objects("node.yaml", &[node("first", "v1.33.4", &[CONTROL_PLANE], &[CONTROL_PLANE])]);
    run.write("broken.yaml", &healthy().replace("dns: {}", "dns: {"));
    run.text_and_json("post-upgrade-plan -f healthy.yaml -f node.yaml --only master-label,image-repository");
    run.text("post-upgrade-plan -f healthy.yaml -f node.yaml");
    run.text_and_json("post-upgrade-plan -f old --exit-code");
    run.text("post-upgrade-plan -f old --kubernetes-version 1.25 --skip token-groups");
    run.piped("post-upgrade-plan -f old -o manifests");
    run.text_and_json("post-upgrade-plan -f broken.yaml --kubernetes-version 1.33.4 --only feature-gates");
    run.text("post-upgrade-plan -f node.yaml");
    run.check("post_upgrade_plans");
}
