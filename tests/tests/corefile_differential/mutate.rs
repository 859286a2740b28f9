//! The mistakes that people make when they edit a Corefile.

use kcp_tests::random::Random;

/// Words that stand in for, or are added to, what was there.
const WORDS: &[&str] = &[
    "{",
    "}",
    "0",
    "-1",
    "1",
    "30",
    "3601",
    "99999",
    "1.5",
    "5s",
    "-5s",
    "1d",
    "500ms",
    "10%",
    "95%",
    "\"\"",
    "\"",
    "*",
    ".",
    "..",
    ",",
    "true",
    "off",
    "A",
    "a",
    "192.0.2.1",
    "192.0.2.256",
    "192.0.2",
    "192.0.2.1:53",
    "192.0.2.01",
    "::1",
    "[::1]",
    "10.0.0.0/8",
    "10.0.0.0/33",
    "10.0.0.0/23",
    "2001:db8::/30",
    ":53",
    ":99999",
    "example.org",
    ".example.org",
    "example.org:53",
    "dns.example.org",
    "tls://192.0.2.1",
    "https://192.0.2.1",
    "udp://192.0.2.1",
    "(",
    "[a",
    "(.*)",
    "*.example.org",
    "{1}{2}",
    "{$UNSET}",
    "#",
    "import",
    "fallthrough",
    "upstream",
    "ttl",
    "reload",
    "cache",
    "to",
    "app!=web",
];

/// Lines that are right somewhere else, or on another release.
const LINES: &[&str] = &[
    "}",
    "{",
    "upstream",
    "upstream 192.0.2.1",
    "resyncperiod 5m",
    "proxy . 192.0.2.1",
    "federation",
    "transfer to *",
    "no_reload",
    "disable success cluster.local",
    "keepttl",
    "servfail 5s",
    "serve_stale 1h verify",
    "next NXDOMAIN",
    "forward . 192.0.2.1",
    "cache",
    "health",
    "log",
    "view a",
    "stacktrace",
    "monitor continuously",
    "fallthrough",
    "import common",
    "import missing",
    "example.org {",
    ". {",
    "bind ::",
    "rewrite cname a b",
    "namespace_labels a=b",
];

fn typo(word: &str, random: &mut Random) -> String {
    let mut bytes = word.as_bytes().to_vec();
    let at = random.below(bytes.len());
    match random.below(5) {
        0 => drop(bytes.remove(at)),
        1 => bytes.insert(at, bytes[at]),
        2 => bytes.swap(at, at.saturating_sub(1)),
        3 => bytes[at].make_ascii_uppercase(),
        _ => bytes[at] = random.pick(b"aeiosxz019._-:"),
    }
    String::from_utf8(bytes).unwrap()
}

/// The Corefile with one mistake, and now and then two or three.
pub fn mutate(corefile: &str, random: &mut Random) -> String {
    let split = |line: &str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let mut lines: Vec<Vec<String>> = corefile.lines().map(split).collect();
    for _ in 0..random.pick(&[1, 1, 1, 1, 2, 3]) {
        let (row, other_row) = (random.below(lines.len()), random.below(lines.len()));
        let (is_last, line) = (row + 1 == lines.len(), &mut lines[row]);
        let at = random.below(line.len());
        match random.below(16) {
            0..=2 => line[at] = typo(&line[at], random),
            3 | 4 => drop(line.remove(at)),
            5 | 6 => line.insert(at + 1, random.pick(WORDS).into()),
            7..=9 => line[at] = random.pick(WORDS).into(),
            10 if at > 0 && random.below(2) == 0 => {
                let word = line.remove(at);
                line[at - 1].push_str(&word);
            }
            10 => {
                let tail = line.split_off(at);
                lines.insert(row + 1, tail);
            }
            11 if !is_last => {
                let next = lines.remove(row + 1);
                lines[row].extend(next);
            }
            11 | 12 => line.clear(),
            13 => lines.insert(row, split(random.pick(LINES))),
            14 => lines.insert(random.pick(&[row, other_row]), lines[row].clone()),
            _ => lines.swap(row, other_row),
        }
        lines.iter_mut().for_each(|line| line.retain(|word| !word.is_empty()));
        lines.retain(|line| !line.is_empty());
    }
    lines.iter().map(|line| line.join(" ") + "\n").collect()
}
