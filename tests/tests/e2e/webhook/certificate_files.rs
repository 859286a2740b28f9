//! Certificates that come from files, and what is wrong with a command line.

use std::{fs, os::unix::fs::symlink, path::Path};

use kcp_tests::{
    Webhook,
    load::{Protocol, Target},
    pki::{Authority, Identity},
    reviews, wait_until,
};

/// Updates a Secret volume as the kubelet does: a new folder, then a swap of the `..data` symlink.
fn project(volume: &Path, revision: &str, identity: &Identity) {
    fs::create_dir(volume.join(revision)).unwrap();
    for (name, pem) in [("tls.crt", &identity.certificate), ("tls.key", &identity.key)] {
        fs::write(volume.join(revision).join(name), pem).unwrap();
        if !volume.join(name).is_symlink() {
            symlink(format!("..data/{name}"), volume.join(name)).unwrap();
        }
    }
    symlink(revision, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
}

fn flags(volume: &Path) -> [String; 2] {
    let volume = volume.display();
    [format!("--tls-cert-file={volume}/tls.crt"), format!("--tls-private-key-file={volume}/tls.key")]
}

#[test]
fn chains_and_symlink_swaps_are_served_and_bad_files_are_not() {
    let volume = tempfile::tempdir().unwrap();
    let (first, second) = (Authority::new("first"), Authority::new("second"));
    let intermediate = first.delegate("intermediate");
    let mut chained = intermediate.loopback_server();
    chained.certificate = format!("\u{feff}{}{}", chained.certificate, intermediate.pem()).replace('\n', "\r\n");
    project(volume.path(), "..1", &chained);
    let mut webhook = Webhook::spawn(&flags(volume.path()).each_ref().map(String::as_str));
    webhook.wait_until_ready();
    let is_trusted_by = |authority: &Authority| {
        let target = Target::new(webhook.port.address(), "localhost", &authority.pem(), Protocol::Http1);
        target.post_once("/validate", reviews::image_change("v1.12.1", "v1.12.1").to_string()).is_ok()
    };
    assert!(is_trusted_by(&first) && !is_trusted_by(&second));

    let renewed = second.loopback_server();
    let mismatched = Identity { key: chained.key.clone(), ..renewed.clone() };
    let truncated = Identity { certificate: renewed.certificate[..200].to_owned(), ..renewed.clone() };
    for (revision, bad) in [("..2", mismatched), ("..3", truncated)] {
        let errors = webhook.metric(&["certificate_errors_total"]);
        project(volume.path(), revision, &bad);
        wait_until("the bad pair to be noticed", || webhook.metric(&["certificate_errors_total"]) > errors);
        assert!(is_trusted_by(&first));
        assert!(webhook.admin("/readyz").is_success());
    }

    project(volume.path(), "..4", &renewed);
    wait_until("the renewed pair to be served", || is_trusted_by(&second));
    assert!(!webhook.process.log().contains(chained.key.lines().nth(1).unwrap()));
}

#[test]
fn a_start_that_cannot_work_names_its_cause() {
    let volume = tempfile::tempdir().unwrap();
    let refuses = |flags: &[&str], cause: &str| {
        let mut webhook = Webhook::spawn(flags);
        assert_eq!(webhook.process.wait_for_exit().code(), Some(2));
        let log = webhook.process.log();
        assert!(log.contains(cause) && !log.contains("hunter2"), "{log}");
    };
    let [certificate, key] = flags(volume.path());
    refuses(&[], "give --kubeconfig, or --tls-cert-file");
    refuses(&[&certificate], "--tls-private-key-file");
    refuses(&[&certificate, &key], "cannot read --tls-cert-file");
    refuses(&["--coredns-deployment=a'b"], "expected a Kubernetes name");

    let identity = Authority::new("ca").loopback_server();
    project(volume.path(), "..1", &Identity { key: "hunter2".into(), ..identity });
    refuses(&[&certificate, &key], "the key is not an unencrypted PEM private key");
    let kubeconfig = volume.path().join("kubeconfig");
    fs::write(&kubeconfig, "users: [{user: {token: hunter2}").unwrap();
    refuses(&[&format!("--kubeconfig={}", kubeconfig.display())], "it is not a kubeconfig");
}
