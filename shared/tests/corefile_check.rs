//! What the checker says, word for word, about each kind of fault.

use kcp_shared::corefile::{
    Build, Context, Duty, Environment, Imported, Knowledge, MAX_BYTES, Network, Scope, check::check, codes,
    glob_matches, outline,
};

struct Pod(Vec<(&'static str, String)>);

impl Environment for Pod {
    fn import(&self, pattern: &str) -> Imported {
        if pattern.starts_with("/unseen/") {
            return Imported::Unknown;
        }
        let matching = self.0.iter().filter(|(path, _)| glob_matches(pattern, path));
        Imported::Files(matching.map(|(path, text)| (path.to_string(), text.clone())).collect())
    }

    fn variable(&self, name: &str) -> Option<String> {
        let known = [("DNS", "192.0.2.1"), ("UNSET", ""), ("PASSWORD", "hunter2")];
        known.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string())
    }
}

fn pod() -> Pod {
    let files = [
        ("custom/a.server", "a.example {\n  import ../options\n}\n"),
        ("custom/b.server", "b.example {\n  forwrd . 192.0.2.1\n}\n"),
        ("options", "cache {\n  import lifetimes\n}\n"),
        ("lifetimes", "success 100 30\n"),
        ("empty", ""),
        ("ping", "import pong\n"),
        ("pong", "import ping\n"),
    ];
    Pod(files.map(|(path, text)| (path, text.to_owned())).into())
}

fn on(version: &str) -> Context<'static> {
    Context::new(Knowledge::builtin(), version.parse().unwrap())
}

fn said(corefile: &str, context: &Context) -> Vec<String> {
    let findings = check(corefile, context).findings.into_iter();
    let described = findings.map(|finding| {
        let at = finding.location.unwrap();
        let file = if at.file == "Corefile" { String::new() } else { format!("{}:", at.file) };
        let code = finding.code.name.trim_start_matches("corefile-");
        let fix = finding.fix.map(|fix| format!(" // {fix}")).unwrap_or_default();
        format!("{file}{}:{} {} {code}: {}{fix}", at.line, at.column, finding.severity, finding.message)
    });
    described.collect()
}

/// Each case of the file is a line `RELEASE [custom] | COREFILE`, with `;` for a line break, and
/// then its findings, indented.
#[test]
fn each_case_gets_its_findings() {
    let expected = include_str!("corefile_check.txt");
    let (pod, extra_plugins) = (pod(), ["declared".to_owned()]);
    let network = Network { addresses: vec![[10, 96, 0, 10].into()], ..Network::default() };
    let mut actual = String::new();
    for line in expected.lines().filter(|line| !line.starts_with(' ')) {
        actual.extend([line, "\n"]);
        let Some((setting, corefile)) = line.split_once(" |") else { continue };
        let (version, build) =
            setting.strip_suffix(" custom").map_or((setting, Build::Upstream), |v| (v, Build::Custom));
        let context = Context {
            build,
            environment: &pod,
            extra_plugins: &extra_plugins,
            network: &network,
            duty: Duty::Other,
            is_air_gapped: false,
            ..on(version)
        };
        for finding in said(&corefile.trim().replace("; ", "\n"), &context) {
            actual.extend(["  ", &finding, "\n"]);
        }
    }

    assert!(actual == expected, "{}", similar::TextDiff::from_lines(expected, &actual).unified_diff());
}

#[test]
fn no_credential_reaches_a_finding() {
    let pod = pod();
    for lines in [
        "azure {\n secret id hunter2\n}",
        "etcd {\n credentials root x hunter2\n}",
        "route53 {\n aws_access_key id x hunter2\n}",
        "route53 {\n aws_acess_key id hunter2\n}",
        "tsig {\n secret key. x hunter2\n}",
        "nomad { token x hunter2 }",
        "etcd {\n path \"/skydns\n credentials root hunter2\n}",
        "cache {\n prefetch {$PASSWORD}\n}",
        "{$PASSWORD}",
        "secret key. hunter2",
    ] {
        let report = check(&format!(". {{\n{lines}\n}}\n"), &Context { environment: &pod, ..on("1.14.7") });
        assert!(!report.findings.is_empty() && !format!("{report:?}").contains("hunter2"), "{report:?}");
    }
}

#[test]
fn the_outline_has_imports_and_variables_resolved() {
    let corefile = "import custom/a*\nx.example, y.example {\n  forward . {$DNS} {\n    policy random\n  }\n}\n";
    let loaded = outline(corefile, &Context { environment: &pod(), ..on("1.12.1") });
    let [imported, own] = &loaded.servers[..] else { panic!("{loaded:?}") };
    assert!(loaded.complete);
    assert_eq!(imported.plugins[0].options, [["success", "100", "30"]]);
    assert_eq!(imported.plugins[0].location.file, "options");
    assert_eq!(own.keys, ["x.example", "y.example"]);
    let forward = &own.plugins[0];
    assert_eq!((&*forward.name, forward.location.line, forward.location.column), ("forward", 3, 3));
    assert_eq!(forward.args, [".", "192.0.2.1"]);
    assert_eq!(forward.options, [["policy", "random"]]);
    let scopes: Vec<_> = loaded.imports.iter().map(|import| (&*import.path, import.scope.clone())).collect();
    let plugin = Scope::Plugin("cache".into());
    assert_eq!(scopes, [("custom/a.server", Scope::File), ("options", Scope::Server), ("lifetimes", plugin)]);
    assert!(!outline(corefile, &on("1.12.1")).complete);
    assert!(!outline(". {\n", &on("1.12.1")).complete);
}

#[test]
fn input_past_a_limit_gets_one_refusal() {
    let mut bomb = "(s0) {\n#\n}\n".replace('#', &format!("log {}", "x".repeat(4000)));
    let mut chain = "(s0) {\nlog\n}\n".to_owned();
    for level in 1..200 {
        let import = format!("import s{}\n", level - 1);
        chain.push_str(&format!("(s{level}) {{\n{import}}}\n"));
        bomb.push_str(&format!("(s{level}) {{\n{import}{import}}}\n"));
    }
    let pod = Pod(vec![("half", format!("#{}", "x".repeat(MAX_BYTES / 2)))]);
    for corefile in [
        "#".repeat(MAX_BYTES + 1),
        "import half\nimport half\n".into(),
        format!(". {{\nlog {}", "{ ".repeat(200)),
        format!("(s) {}", "{ ".repeat(200)),
        format!("{bomb}. {{\nimport s60\n}}\n"),
        format!("{chain}. {{\nimport s199\n}}\n"),
    ] {
        let findings = check(&corefile, &Context { environment: &pod, ..on("1.12.1") }).findings;
        assert!(matches!(&findings[..], [only] if only.code == codes::LIMIT && only.is_error()), "{findings:?}");
    }
}

#[test]
fn a_file_that_imports_make_large_is_checked_to_its_end() {
    let blocks: String = (0..1000).map(|index| format!("z{index} {{\nimport wide\n}}\n")).collect();
    let corefile = format!("(wide) {{\nlog {}\n}}\n{blocks}z0 {{\n}}\n", "a ".repeat(100));
    let findings = check(&corefile, &on("1.12.1")).findings;
    assert!(matches!(&findings[..], [only] if only.code == codes::DUPLICATE_ZONE), "{findings:?}");
}

#[test]
fn a_flood_of_warnings_does_not_hide_an_error() {
    let corefile = format!(". {{\nfile db {{\n{}}}\nwhoami x\n}}\n", "upstream\n".repeat(11_000));
    let report = check(&corefile, &on("1.12.1"));
    assert!(!report.loads() && report.findings.len() < 11_000);
    assert_eq!(report.findings.last().unwrap().code, codes::LIMIT);
}

#[test]
fn a_data_file_adds_a_release_without_a_rebuild() {
    let overlay = "release 1.15.0 sha256:abc\r\nplugin shiny @1.15.0..\r\n  args <integer 1..=3>\r\n\r\n\
                   plugin whoami\n  args [loudly] @1.15.0..\n  args @..1.15.0\n";
    let knowledge = Knowledge::with_overlay(overlay).unwrap();
    let on = |version: &str| Context { knowledge: &knowledge, ..on(version) };
    assert_eq!(knowledge.release_of_digest("sha256:abc"), Some(knowledge.newest()));
    let corefile = ". {\nshiny 2\nwhoami loudly\ncache\n}\n";
    assert_eq!(said(corefile, &on("1.15.0")), [""; 0]);
    assert_eq!(said(corefile, &on("1.14.7")).len(), 2);
    assert!(!check(". {\nshiny 4\n}\n", &on("1.15.0")).loads());
}

/// As users wrote it while 1.14.7 was the newest built-in release.
#[test]
fn a_data_file_that_adds_a_built_in_release_still_loads_and_wins() {
    let overlay = "release 1.15.0\nrelease 1.15.1\n\nplugin siit @1.15.0..\n  args\n  option eam <ip> <ip>\n\n\
                   plugin dns64 @1.7.0..\n  args [<dns64-prefix>]\n\nplugin forward\n  \
                   args <valid-zone> <upstream dns tls quic>...\n  rule upstreams\n  rule one-tls-name @1.13.2..\n";
    let knowledge = Knowledge::with_overlay(overlay).unwrap();
    assert_eq!(knowledge.releases().iter().filter(|release| release.minor == 15).count(), 2);
    let corefile = ". {\nsiit {\neam ::1 ::2\n}\ndns64 64:ff9b::/72\nforward . quic://192.0.2.1\n}\n";
    assert_eq!(said(corefile, &on("1.15.0")).len(), 2);
    assert_eq!(said(corefile, &Context { knowledge: &knowledge, ..on("1.15.0") }), [""; 0]);
}

#[test]
fn a_faulty_data_file_is_refused_with_its_line() {
    for (overlay, complaint) in [
        ("\nrelease soon", "line 2: `soon` is not a version"),
        ("plugin a\n  args\n\n  option b <colour>", "line 4: unknown kind `<colour>`"),
        ("plugin a\n  args [x", "line 2: the brackets of the pattern do not match"),
        ("plugin a\n  define X X\n  args X", "line 3: the pattern nests too deeply"),
        ("plugin a @1.15", "line 1: `@1.15` is not a range"),
        ("plugin a", "line 1: `a` has no `args` line"),
        ("  args", "line 1: an indented line must follow"),
        ("behaviour odd", "line 1: unknown behaviour `odd`"),
    ] {
        let error = Knowledge::with_overlay(overlay).unwrap_err().to_string();
        assert!(error.starts_with(complaint), "{error}");
    }
}

#[test]
fn the_zones_of_networks_are_compared_however_many_they_are() {
    let context = Context::new(Knowledge::builtin(), "1.12.1".parse().unwrap());
    let networks: String = (0..5000).map(|number| format!("10.{}.{}.0/25 ", number / 256, number % 256)).collect();
    for (last, loads) in [
        ("10.19.135.128/25", true),
        ("128.135.19.10.in-addr.arpa", true),
        ("07.135.19.10.in-addr.arpa", true),
        ("10.19.135.0/24", true),
        ("10.19.135.64/27", false),
        ("127.135.19.10.in-addr.arpa.", false),
    ] {
        assert_eq!(check(&format!("{networks}{{\n}}\n{last} {{\n}}\n"), &context).loads(), loads, "{last}");
    }
}
