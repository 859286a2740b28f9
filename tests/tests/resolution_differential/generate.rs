//! Corefiles over a few zones and names, so that their lines often meet the same queries.

use kcp_tests::random::Random;

pub const NAMES: &[&str] = &[
    "corp.example",
    "git.corp.example",
    "none.corp.example",
    "mycorp.example",
    "lab.corp.example",
    "db.lab.corp.example",
    "a.wild.corp.example",
    "a.b.wild.corp.example",
    "alias.corp.example",
    "out.corp.example",
    "x.sub.corp.example",
    "ip-7.corp.example",
    "example.org",
    "www.example.org",
    "git.example.org",
    "iana.net",
    "localhost",
    "cluster.local",
    "web.prod.svc.cluster.local",
    "none.prod.svc.cluster.local",
    "kubernetes.default.svc.cluster.local",
    "prod.svc.cluster.local",
    "git.cluster.local",
    "10-244-0-7.prod.pod.cluster.local",
    "web.prod.ext.example",
    "none.prod.ext.example",
    "web.prod.corp.example",
];
pub const REVERSE_NAMES: &[&str] = &["7.100.51.198.in-addr.arpa", "1.0.96.10.in-addr.arpa", "9.9.9.10.in-addr.arpa"];
const ZONES: &[&str] = &[
    "corp.example",
    "corp.example",
    "lab.corp.example",
    "Example.ORG.",
    "example",
    "cluster.local",
    "svc.cluster.local",
    "ext.example",
    "in-addr.arpa",
    "10.0.0.0/8",
    ".",
];
const NETWORKS: &[&str] = &["127.0.0.2/32", "127.0.1.0/24", "127.0.0.0/16"];

/// The files around every Corefile, below `{DIR}`.
pub const FILES: &[(&str, &str)] = &[
    ("hosts", "198.51.100.7 git.corp.example git.example.org # ours\n2001:db8::7 db.lab.corp.example\n"),
    ("common.override", "rewrite name exact git.example.org git.corp.example\n"),
    (
        "zones/db.corp.example",
        "@ 60 IN SOA ns ops 1 60 60 60 60\n@ IN NS ns\nns IN A 198.51.100.1\ngit IN A 198.51.100.8\n\
         git IN TXT \"ours\"\ndb.lab IN AAAA 2001:db8::8\n*.wild IN A 198.51.100.9\nalias IN CNAME git\n\
         out IN CNAME www.example.org.\nsub IN NS ns.example.net.\n",
    ),
    ("zones/db.example.org", "@ 60 IN SOA ns ops 1 60 60 60 60\n@ IN A 198.51.100.10\nwww IN A 198.51.100.11\n"),
];

#[derive(Clone)]
struct Block {
    zones: String,
    plugins: Vec<String>,
}

#[derive(Clone)]
pub struct Corefile(Vec<Block>);

struct Writer<'a>(&'a mut Random);

impl Writer<'_> {
    fn one_of(&mut self, choices: &[&str]) -> String {
        self.0.pick(choices).to_owned()
    }

    fn sometimes(&mut self, text: String) -> String {
        if self.0.below(2) == 0 { text } else { String::new() }
    }

    fn zones(&mut self) -> String {
        Vec::from_iter((0..self.0.pick(&[0, 0, 1, 1, 2])).map(|_| self.0.pick(ZONES))).join(" ")
    }

    fn fallthrough(&mut self) -> String {
        let zones = self.zones();
        if self.0.below(3) == 0 { String::new() } else { format!("fallthrough {zones}\n") }
    }

    fn forward(&mut self) -> String {
        let zone = if self.0.below(2) == 0 { "." } else { self.0.pick(ZONES) };
        let options = match self.0.below(8) {
            0 | 1 => format!("except {}\n", self.0.pick(ZONES)),
            2 => "next NXDOMAIN\n".to_owned(),
            _ => String::new(),
        };
        format!("forward {zone} {{UP{}}} {{\n{options}}}", self.0.below(4))
    }

    fn hosts(&mut self) -> String {
        let file = self.one_of(&["/dev/null", "/dev/null", "{DIR}/hosts"]);
        let name = self.0.pick(NAMES);
        let entry = self.one_of(&["198.51.100.7", "198.51.100.20", "2001:db8::20"]);
        let wildcard = self.one_of(&["", "", "", "198.51.100.21 *.wild.corp.example\n"]);
        format!("hosts {file} {} {{\n{entry} {name}\n{wildcard}{}}}", self.zones(), self.fallthrough())
    }

    fn kubernetes(&mut self) -> String {
        let zones =
            self.one_of(&["cluster.local in-addr.arpa ip6.arpa", "cluster.local", "cluster.local corp.example", ""]);
        let pods = self.one_of(&["", "pods insecure\n", "pods insecure\n", "pods verified\n"]);
        let namespaces = self.one_of(&["", "", "", "namespaces prod\n"]);
        let beside = match self.0.below(6) {
            0 => format!("\nk8s_external ext.example {{\n{}}}", self.sometimes("fallthrough\n".to_owned())),
            1 => "\nautopath @kubernetes".to_owned(),
            _ => String::new(),
        };
        format!("kubernetes {zones} {{\nkubeconfig {{KUBECONFIG}}\n{pods}{namespaces}{}}}{beside}", self.fallthrough())
    }

    fn rewrite(&mut self) -> String {
        let (from, to) = (self.0.pick(NAMES), self.0.pick(NAMES));
        let rule = match self.0.below(9) {
            0 | 1 => format!("name {from} {to}"),
            2 => format!("name suffix corp.example {}", self.one_of(&["example.org", "svc.cluster.local"])),
            3 => format!("name suffix .example.org .corp.example{}", self.sometimes(" answer auto".to_owned())),
            4 => self.one_of(&["name prefix git web", "name prefix www. git.", "name substring lab wild"]),
            5 => self.one_of(&[
                r"name regex (.*)\.corp\.example {1}.svc.cluster.local",
                r"name regex ^(git|www)\. git.corp.example answer auto",
                r"name regex (.+)\.example\.org {1}.corp.example answer name (.+)\.corp\.example {1}.example.org",
            ]),
            6 => self.one_of(&["type AAAA A", "type ANY TXT"]),
            7 => format!("ttl exact {from} 15"),
            _ => return "import {DIR}/common.override".to_owned(),
        };
        format!("rewrite {}{rule}", self.one_of(&["", "", "stop ", "continue "]))
    }

    fn template(&mut self) -> String {
        let (record_type, body) = self.0.pick(&[
            ("A", "answer \"{{ .Name }} 60 IN A 198.51.100.30\"\n"),
            ("A", "match ^ip-(?P<n>[0-9])\\.\nanswer \"{{ .Name }} 60 IN A 198.51.100.{{ .Group.n }}\"\n"),
            ("A", "match ^git\\.\nanswer \"{{ .Name }} 60 IN CNAME www.example.org.\"\n"),
            ("AAAA", "rcode NOERROR\n"),
            ("ANY", "rcode NXDOMAIN\n"),
            ("ANY", "match (wild|none)\nrcode REFUSED\n"),
            ("TXT", "answer \"{{ .Name }} 60 IN TXT made\"\n"),
        ]);
        format!(
            "template {} {record_type} {} {{\n{body}{}}}",
            self.one_of(&["IN", "ANY"]),
            self.zones(),
            self.fallthrough()
        )
    }

    fn acl(&mut self) -> String {
        let mut policies = String::new();
        for _ in 0..=self.0.below(2) {
            let action = self.0.pick(&["allow", "block", "block", "filter", "drop"]);
            let (types, network) = (self.0.pick(&["", "", " type AAAA", " type A TXT"]), self.0.pick(NETWORKS));
            policies += &format!("{action}{types}{}\n", self.sometimes(format!(" net {network}")));
        }
        format!("acl {} {{\n{policies}}}", self.zones())
    }

    fn zone_file(&mut self) -> String {
        let zone = self.0.pick(&["corp.example", "corp.example", "example.org", "missing.example"]);
        match self.0.below(5) {
            0 => format!("auto {} {{\ndirectory {{DIR}}/zones\n}}", self.zones()),
            1 => format!("file {{DIR}}/zones/db.{zone} {zone} {{\n{}}}", self.fallthrough()),
            _ => format!("file {{DIR}}/zones/db.{zone} {}", zone.replace("missing", "ext")),
        }
    }

    fn view(&mut self) -> String {
        let network = self.0.pick(NETWORKS);
        let expression = match self.0.below(5) {
            0 => "type() in ['AAAA', 'TXT']".to_owned(),
            1 => format!("!incidr(client_ip(), '{network}') && type() == 'A'"),
            2 => "name() matches '^git'".to_owned(),
            _ => format!("incidr(client_ip(), '{network}')"),
        };
        format!("view v{} {{\nexpr {expression}\n}}", self.0.below(1000))
    }

    fn plugin(&mut self) -> String {
        match self.0.below(20) {
            0..=3 => self.forward(),
            4..=5 => self.hosts(),
            6..=7 => self.kubernetes(),
            8..=10 => self.rewrite(),
            11..=12 => self.template(),
            13..=14 => self.acl(),
            15..=16 => self.zone_file(),
            17 => self.view(),
            _ => self.one_of(&["any", "local", "whoami", "errors", "loadbalance"]),
        }
    }

    fn block(&mut self, zones: String) -> Block {
        let mut plugins = Vec::from_iter((0..self.0.below(5)).map(|_| self.plugin()));
        if self.0.below(3) > 0 {
            plugins.push(format!("forward . {{UP{}}}", self.0.below(3)));
        }
        Block { zones, plugins }
    }

    fn stub(&mut self) -> Block {
        let zones = Vec::from_iter((0..=self.0.below(4) / 3).map(|_| format!("{}:{{PORT}}", self.0.pick(ZONES))));
        self.block(zones.join(" "))
    }
}

impl Corefile {
    pub fn new(random: &mut Random) -> Self {
        let mut writer = Writer(random);
        let mut blocks = Vec::from_iter((0..writer.0.below(3)).map(|_| writer.stub()));
        if blocks.is_empty() || writer.0.below(8) > 0 {
            blocks.push(writer.block(".:{PORT}".to_owned()));
        }
        Self(blocks)
    }

    /// With one edit, such as an admin makes.
    pub fn edited(&self, random: &mut Random) -> Self {
        let (mut blocks, mut writer) = (self.0.clone(), Writer(random));
        let at = writer.0.below(blocks.len());
        let place = writer.0.below(blocks[at].plugins.len() + 1);
        let is_a_plugin = place < blocks[at].plugins.len();
        match writer.0.below(8) {
            0 => blocks.insert(at, writer.stub()),
            1 if blocks.len() > 1 => drop(blocks.remove(at)),
            2 if is_a_plugin => drop(blocks[at].plugins.remove(place)),
            3 if is_a_plugin => blocks[at].plugins.swap(0, place),
            4 if is_a_plugin => blocks[at].plugins[place] = writer.plugin(),
            5 if is_a_plugin => blocks[at].plugins[place] = blocks[at].plugins[place].replace("fallthrough", "#"),
            _ => blocks[at].plugins.insert(place, writer.plugin()),
        }
        Self(blocks)
    }

    /// With the placeholders `{PORT}`, `{BIND}`, `{DIR}`, `{KUBECONFIG}` and `{UP0}` to `{UP3}`.
    pub fn text(&self) -> String {
        self.0.iter().map(|block| format!("{} {{\n{{BIND}}\n{}\n}}\n", block.zones, block.plugins.join("\n"))).collect()
    }
}
