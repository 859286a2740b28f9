//! The Corefile commands as whole processes, from start to exit.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
};

use kcp_tests::{Run, costly::Scene, timing::side_by_side, tools};

use crate::checker::STOCK_PLUGINS;

const IN_NAMESPACE: &str = "KCP_BENCH_IN_NAMESPACE";

pub fn command(program: &Path, arguments: &str, folder: &Path) -> Command {
    let mut command = tools::isolated(program);
    command.args(arguments.split(' ')).current_dir(folder);
    command
}

/// Confirms what the command says once, and returns the work of running it again.
pub fn timed(mut command: Command, code: i32, says: &str) -> impl FnMut() + use<> {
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
        ("corefile-check Corefile --coredns-version 1.2.6 --air-gapped", 0, "loads on"),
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

const MIGRATE_UP: &str = "corefile-migrate Corefile --from 1.7.1 --to 1.8.4";
const CHECK: &str = "corefile-check Corefile --coredns-version 1.12.1";

/// Writes an input with `count` of something into a folder.
type Shape = fn(&Path, usize);

fn one_block(folder: &Path, count: usize, lines: impl Fn(usize) -> String) {
    fs::write(folder.join("Corefile"), format!(". {{\n{}}}\n", (0..count).map(lines).collect::<String>())).unwrap();
}

fn transfer_options(folder: &Path, count: usize) {
    one_block(folder, count, |zone| format!("    file db z{zone}.example {{\n        transfer to 192.0.2.1\n    }}\n"));
}

fn transfer_addresses(folder: &Path, count: usize) {
    let lines: String =
        (0..count).map(|host| format!("        transfer to 10.0.{}.{}\n", host / 256, host % 256)).collect();
    one_block(folder, 1, |_| format!("    file db example {{\n{lines}    }}\n"));
}

fn transfer_blocks(folder: &Path, count: usize) {
    one_block(folder, count, |zone| {
        format!("    file db z{zone}.example\n    transfer z{zone}.example {{\n        to 192.0.2.1\n    }}\n")
    });
}

fn overlays(folder: &Path, count: usize) {
    let Scene { deployment, config_map, .. } = Scene::of("image v1.12.1", 1).unwrap();
    for overlay in (0..count).map(|number| folder.join(format!("overlay-{number}"))) {
        fs::create_dir(&overlay).unwrap();
        fs::write(overlay.join("deployment.json"), deployment.to_string()).unwrap();
        fs::write(overlay.join("config-map.json"), config_map.to_string()).unwrap();
    }
}

/// Five files for each glob, which names them by their start, their end or their middle.
fn globs(folder: &Path, count: usize) {
    fs::create_dir(folder.join("zones")).unwrap();
    for (team, zone) in (0..count).flat_map(|team| (0..5).map(move |zone| (team, zone))) {
        fs::write(
            folder.join(format!("zones/t{team}-{zone}-of-{team}.db")),
            format!("z{zone}.t{team} {{\n    log\n}}\n"),
        )
        .unwrap();
    }
    let import = |team| match team % 3 {
        0 => format!("import zones/t{team}-*\n"),
        1 => format!("import zones/*-of-{team}.db\n"),
        _ => format!("import zones/?{team}-*\n"),
    };
    fs::write(folder.join("Corefile"), (0..count).map(import).collect::<String>()).unwrap();
}

/// Inputs in which each of many things could be compared with each other one.
pub fn shapes() {
    let shapes: [(&str, Shape, &str, &str); 5] = [
        ("Plugins with `transfer to` in one block, migrated", transfer_options, MIGRATE_UP, "transfer z0.example {"),
        ("`transfer to` lines of one plugin, migrated", transfer_addresses, MIGRATE_UP, "transfer example {"),
        (
            "`transfer` blocks, migrated back",
            transfer_blocks,
            "corefile-migrate Corefile --from 1.8.4 --to 1.7.1",
            "transfer to",
        ),
        ("Overlays that repeat a name, checked", overlays, "corefile-check .", "(from its image)"),
        ("Import globs, with five times as many files, checked", globs, CHECK, "loads on"),
    ];
    println!("| Input | 200 | 2,000 | 8,000 | 200 to 2,000 | 2,000 to 8,000 |\n|---|---|---|---|---|---|");
    for (name, write, arguments, says) in shapes {
        let folders = [200, 2_000, 8_000].map(|count| {
            let folder = tempfile::tempdir().unwrap();
            write(folder.path(), count);
            folder
        });
        let [mut a, mut b, mut c] =
            folders.each_ref().map(|folder| timed(command(tools::plugin(), arguments, folder.path()), 0, says));
        let [small, middle, large] = side_by_side(5, [&mut a, &mut b, &mut c]).map(|samples| samples.median());
        let (first, second) = (middle.div_duration_f64(small), large.div_duration_f64(middle));
        println!("| {name} | {small:.1?} | {middle:.1?} | {large:.0?} | {first:.1}× | {second:.1}× |");
    }
}
