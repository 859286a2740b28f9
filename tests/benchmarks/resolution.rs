//! `corefile-diff` and `corefile-trace` on many stub domains.

use std::fs;

use kcp_tests::{timing::side_by_side, tools};

use crate::corefile::{command, timed};

const ROOT: &str = ".:53 {\n    kubernetes cluster.local in-addr.arpa ip6.arpa {\n        pods insecure\n        \
    fallthrough in-addr.arpa ip6.arpa\n    }\n    forward . /etc/resolv.conf\n    cache 30\n}\n";

/// The first `moved` of them have another upstream.
fn stubs(count: usize, moved: usize) -> String {
    let stub = |index| {
        let upstream = if index < moved { "198.51.100.53" } else { "192.0.2.53" };
        format!("team{index}.corp.example:53 {{\n    errors\n    cache 30\n    forward . {upstream}\n}}\n")
    };
    ROOT.to_owned() + &(0..count).map(stub).collect::<String>()
}

pub fn stub_domains() {
    let folders = [100, 1_000, 10_000].map(|count| {
        let folder = tempfile::tempdir().unwrap();
        for (name, moved) in [("old", 0), ("one-changed", 1), ("all-changed", count)] {
            fs::write(folder.path().join(name), stubs(count, moved)).unwrap();
        }
        folder
    });
    println!("| Command | 100 stub domains | 1,000 | 10,000 | 1,000 to 10,000 |\n|---|---|---|---|---|");
    for (arguments, says) in [
        ("corefile-diff old one-changed", "1 change"),
        ("corefile-diff old all-changed", "00 changes"),
        ("corefile-diff old old --from 1.12.1 --to 1.14.7", "no name resolves differently"),
        ("corefile-trace git.team7.corp.example old", "192.0.2.53"),
    ] {
        let [mut a, mut b, mut c] =
            folders.each_ref().map(|folder| timed(command(tools::plugin(), arguments, folder.path()), 0, says));
        let [small, middle, large] = side_by_side(9, [&mut a, &mut b, &mut c]).map(|samples| samples.median());
        println!(
            "| `{arguments}` | {small:.1?} | {middle:.1?} | {large:.0?} | {:.1}× |",
            large.div_duration_f64(middle)
        );
    }
}
