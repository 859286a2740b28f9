//! The Corefile commands as whole processes, from start to exit.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
};

use kcp_tests::{Run, timing::side_by_side, tools};

use crate::checker::STOCK_PLUGINS;

const IN_NAMESPACE: &str = "KCP_BENCH_IN_NAMESPACE";

fn command(program: &Path, arguments: &str, folder: &Path) -> Command {
    let mut command = tools::isolated(program);
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

/// Confirms what the command says once, and returns the work of running it again.
fn timed(mut command: Command, code: i32, says: &str) -> impl FnMut() + use<> {
    command.run().exits(code).says(says);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    move || assert_eq!(command.status().expect("a program that ran before").code(), Some(code))
}

/// Finding a fault with `corefile-check`, and by starting CoreDNS.
pub fn beside_coredns() {
    // The benchmark itself enters the namespace, so that neither side pays for making it.
    if env::var_os(IN_NAMESPACE).is_none() {
        let mut inside = Command::new("unshare");
        inside.arg("-Urn").arg(env::current_exe().unwrap()).arg("corefile-start").env(IN_NAMESPACE, "1");
        let printed = inside.run().success().stdout;
        return println!("{}", printed.split_once("\n\n").unwrap().1.trim_end());
    }
    let folder = tempfile::tempdir().unwrap();
    // Installed, as CoreDNS is. The kernel holds a file that a linker has just written in small pages,
    // which take longer to map.
    let plugin = folder.path().join("kubectl-kcp");
    fs::copy(tools::plugin(), &plugin).unwrap();
    println!("| Fault | CoreDNS 1.8.4 | `corefile-check` | Ratio |\n|---|---|---|---|");
    for (fault, right, wrong, word) in
        [("A misspelt plugin", "forward", "forwrd", "forwrd"), ("A bad value", "lameduck 5s", "lameduck soon", "soon")]
    {
        fs::write(folder.path().join("Corefile"), format!(".:53 {{{}}}\n", STOCK_PLUGINS.replace(right, wrong)))
            .unwrap();
        let mut theirs = timed(command(&tools::coredns(), "-conf Corefile", folder.path()), 1, word);
        let mut ours =
            timed(command(&plugin, "corefile-check Corefile --coredns-version 1.8.4", folder.path()), 1, word);
        let [theirs, ours] = side_by_side(300, [&mut theirs, &mut ours]).map(|samples| samples.median());
        println!("| {fault} | {theirs:.1?} | {ours:.2?} | {:.1} |", theirs.div_duration_f64(ours));
    }
}

/// Every block needs edits between 1.4.0 and 1.12.1, and has two errors without them.
fn old_block(index: usize) -> String {
    format!(
        "z{index}.example:53 {{\n    errors\n    kubernetes z{index}.example {{\n        pods insecure\n        upstream\n    }}\n    \
         proxy . 192.0.2.1 # ours\n    cache 30\n}}\n"
    )
}

pub fn growth() {
    const SIZES: [usize; 3] = [100, 1_000, 10_000];
    let folders = SIZES.map(|size| {
        let folder = tempfile::tempdir().unwrap();
        let corefile: String = (0..size).map(old_block).collect();
        let block = corefile.replace('\n', "\n    ");
        let manifest =
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: coredns\ndata:\n  Corefile: |\n    {block}");
        fs::write(folder.path().join("Corefile"), corefile).unwrap();
        fs::write(folder.path().join("dns.yaml"), manifest).unwrap();
        folder
    });
    println!("| Command | 100 blocks | 1,000 | 10,000 | 100 to 1,000 | 1,000 to 10,000 |\n|---|---|---|---|---|---|");
    for (arguments, code, says) in [
        ("corefile-check Corefile --coredns-version 1.2.6", 0, "loads on"),
        ("corefile-check Corefile --coredns-version 1.12.1", 1, "will not run"),
        ("corefile-check dns.yaml --coredns-version 1.12.1", 1, "will not run"),
        ("corefile-migrate Corefile --from 1.4.0 --to 1.12.1", 0, "forward . 192.0.2.1 # ours"),
        ("corefile-migrate Corefile --from 1.4.0 --to 1.12.1 --diff", 0, "+    forward . 192.0.2.1 # ours"),
        ("corefile-migrate dns.yaml --from 1.4.0 --to 1.12.1", 0, "forward . 192.0.2.1 # ours"),
    ] {
        let [mut a, mut b, mut c] =
            folders.each_ref().map(|folder| timed(command(tools::plugin(), arguments, folder.path()), code, says));
        let [small, middle, large] = side_by_side(9, [&mut a, &mut b, &mut c]).map(|samples| samples.median());
        let (first, second) = (middle.div_duration_f64(small), large.div_duration_f64(middle));
        println!("| `{arguments}` | {small:.1?} | {middle:.1?} | {large:.0?} | {first:.1}× | {second:.1}× |");
    }
}
