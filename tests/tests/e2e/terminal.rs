//! What the user of a terminal sees and types: the question before a write, the progress line, and Ctrl-C.

use kcp_tests::{Kubernetes, kubelet::Fate, terminal::Terminal, tools, wait_until};
use rexpect::process::{Signal, WaitStatus};

use crate::coredns::site::{LEASE, NEW_IMAGE, ONE_ROLLOUT, Site};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const WAIT: &str = "Wait until the new pods are ready";

fn outdated_site() -> Site {
    let site = Site::new(Kubernetes::V1_34);
    site.reset();
    site
}

/// Starts an upgrade, and waits for its question.
fn asked(site: &Site, flags: &[&str]) -> Terminal {
    let mut command = tools::isolated(tools::plugin());
    command.args(ONE_ROLLOUT).args(flags).arg("--kubeconfig").arg(site.cluster.kubeconfig());
    let terminal = Terminal::start(&command);
    let screen = terminal.wait_until("the question", |screen| screen.ends_with("? [y/N]"));
    assert!(screen.contains("CoreDNS 1.6.7 → v1.8.4"), "the plan comes before the question");
    assert!(screen.lines().last().unwrap().starts_with("Apply this plan to "));
    terminal
}

#[track_caller]
fn assert_exits(terminal: &Terminal, expected: i32) {
    let status = terminal.wait_for_exit();
    assert!(matches!(status, WaitStatus::Exited(_, code) if code == expected), "{status:?}");
}

/// The row that tells how a wait stands, such as `[5/6] … 1 of 2 are ready (3 s)`.
fn progress_row(screen: &str) -> Option<&str> {
    screen.lines().last().filter(|row| row.ends_with(" s)"))
}

#[test]
fn only_yes_writes() {
    let site = outdated_site();
    let before = site.state();
    for keys in ["n\n", "no\n", "\n", "yesterday\n", CTRL_D] {
        let mut terminal = asked(&site, &[]);
        terminal.press(keys);
        assert_exits(&terminal, 1);
        assert!(terminal.screen().ends_with("Nothing was changed."), "{keys:?}");
        assert_eq!(site.state(), before, "{keys:?}");
        assert!(site.cluster.try_get(LEASE).is_none(), "{keys:?}");
    }
    for keys in ["y\n", "Yes\n"] {
        site.reset();
        let mut terminal = asked(&site, &["--settle", "0"]);
        terminal.press(keys);
        assert_exits(&terminal, 0);
        assert!(terminal.screen().contains("\nApplied."), "{keys:?}");
        assert_eq!(site.image(), NEW_IMAGE);
    }
}

#[test]
fn a_wait_has_one_line_that_moves_and_then_goes() {
    let site = outdated_site();
    *site.new_pods.lock().unwrap() = Fate::Unready;
    let mut terminal = asked(&site, &["--settle", "0"]);
    terminal.press("y\n");
    let first = terminal.wait_until("the progress line", |screen| progress_row(screen).is_some());
    let later = terminal.wait_until("the line to move", |screen| progress_row(screen).is_some() && screen != first);
    assert_eq!(first.rsplit_once('\n').unwrap().0, later.rsplit_once('\n').unwrap().0, "only the last row changes");

    *site.new_pods.lock().unwrap() = Fate::Ready;
    assert_exits(&terminal, 0);
    let screen = terminal.screen();
    let (_, after_question) = screen.split_once("[y/N]").unwrap();
    let waits: Vec<_> = after_question.lines().filter(|row| row.contains(WAIT)).collect();
    assert!(matches!(waits[..], [row] if row.ends_with(": done")), "{waits:?}");
    assert!(!after_question.contains(" s)"), "the progress line is left behind");
}

#[test]
fn ctrl_c_at_the_question_writes_nothing() {
    let site = outdated_site();
    let before = site.state();
    let mut terminal = asked(&site, &[]);
    terminal.press(CTRL_C);
    let status = terminal.wait_for_exit();
    assert!(matches!(status, WaitStatus::Signaled(_, Signal::SIGINT, _)), "{status:?}");
    assert_eq!(site.state(), before);
    assert!(site.cluster.try_get(LEASE).is_none());
}

#[test]
fn ctrl_c_during_a_wait_says_how_to_go_on_and_releases_the_lease() {
    let site = outdated_site();
    let mut terminal = asked(&site, &["--settle", "5m"]);
    terminal.press("y\n");
    wait_until("the new image", || site.image() == NEW_IMAGE);
    terminal.wait_until("the progress line", |screen| progress_row(screen).is_some());
    assert!(site.cluster.try_get(LEASE).is_some());

    terminal.press(CTRL_C);
    assert_exits(&terminal, 1);
    let screen = terminal.screen();
    assert!(screen.lines().any(|row| row.contains(WAIT) && row.ends_with(": interrupted")));
    let words = screen.replace('\n', " ");
    assert!(words.contains("Interrupted. Every step that was done is safe to leave."));
    assert!(site.cluster.try_get(LEASE).is_none());
    site.assert_safe();
    site.run(ONE_ROLLOUT).success();
}
