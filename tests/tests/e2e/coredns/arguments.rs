//! Our reading of a container's arguments, against the real CoreDNS's.

use kcp_shared::{kubernetes::Container, version::Version};
use kcp_tests::{Run, tools};

#[test]
fn the_real_coredns_refuses_the_arguments_that_we_do() {
    let folder = tempfile::tempdir().unwrap();
    for line in [
        "--quiet -dns.port 53",
        "-quiet=false --pidfile=pid",
        "-dns.port -x",
        "-p 53",
        "-cpu=50%",
        "-log",
        "-v=2",
        "--logtostderr",
        "-quiet true",
        "-",
        "---quiet",
        "-pidfile",
        "-version",
        "-version=false",
        "-plugins",
        "-h",
        "--",
        "-- x",
        "-quiet=yes",
        "-quiet=T",
    ] {
        // With no Corefile, a CoreDNS that accepts its arguments stops before it listens.
        let args: Vec<_> = ["-conf", "missing"].into_iter().chain(line.split(' ')).map(str::to_owned).collect();
        let real = tools::isolated(tools::coredns()).current_dir(folder.path()).args(&args).run();
        let refusals = kcp_shared::coredns::container::refusals(
            &Container { args, ..Container::default() },
            Version::new(1, 8, 4),
        )
        .len();
        assert_eq!(refusals == 0, real.stderr.contains("open missing"), "{line}: {real}");
    }
}
