use kcp_tests::{
    cluster_api::{inventory, usual_config},
    fleet::site,
    management::releases::{CLUSTER_API, Releases},
};

use crate::{
    inputs::{OUTDATED, healthy},
    management::{installed, use_releases},
    transcript::Transcript,
};

#[test]
fn one_cluster() {
    let mut run = Transcript::new();
    run.write("outdated.yaml", OUTDATED);
    run.write("healthy.yaml", &healthy());
    run.write("typo.yaml", &healthy().replace("cache 30", "cach 30"));
    run.text_and_json("upgrade-plan -f healthy.yaml");
    run.text("upgrade-plan -f healthy.yaml --kubernetes-version 1.34 --exit-code");
    run.text("upgrade-plan -f outdated.yaml --kubernetes-version 1.23");
    run.piped("upgrade-plan -f outdated.yaml --kubernetes-version 1.23 -o markdown");
    run.text("upgrade-plan -f typo.yaml --kubernetes-version 1.36");
    run.check("fleet_one_cluster");
}

#[test]
fn several_clusters() {
    let mut run = Transcript::new();
    run.write_objects("dump/prod.yaml", &site("fleet", "prod", "1.33.4", usual_config()).objects());
    run.write_objects("dump/test.yaml", &site("tenant", "test", "1.31.2", usual_config()).objects());
    run.write_objects("inventory.yaml", &[inventory("v1.14.0")]);
    run.write("healthy.yaml", &healthy());
    run.text("upgrade-plan -A -f dump -f inventory.yaml");
    run.text_and_json("upgrade-plan -A -f dump -f inventory.yaml --kubernetes-version 1.34.1");
    run.piped("upgrade-plan -A -f dump -f inventory.yaml --kubernetes-version 1.34.1 -o markdown");
    run.text("upgrade-plan prod-cp -n fleet -f dump -f healthy.yaml --kubernetes-version 1.34.1");

    let releases = Releases::small();
    use_releases(&mut run, &releases);
    run.write_objects("management.yaml", &installed(&releases, CLUSTER_API[0]));
    run.text("upgrade-plan -n fleet -f dump -f management.yaml --config mirror.yaml");
    run.check("fleet_several_clusters");
}
