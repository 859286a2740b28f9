//! Runs the plugin and the real kubectl on each case of `cases.txt`, and compares where they get.

use std::process::Command;

use kcp_shared::yaml;
use kcp_tests::tools;
use serde_json::{Value, json};

use super::world::World;

struct Case(Vec<(String, String)>);

impl Case {
    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    fn one(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.all(name).flat_map(|line| line.split(" | "))
    }

    fn write_files(&self, world: &World) {
        let entry = |name: &str, mut usual: Value| {
            self.all(name).for_each(|patch| json_patch::merge(&mut usual, &yaml::documents(patch).unwrap()[0]));
            json!([{"name": "test", name: usual}])
        };
        let server = world.fill("https://127.0.0.1:$MAIN");
        let config = json!({
            "current-context": "test",
            "contexts": entry("context", json!({"cluster": "test", "user": "test"})),
            "clusters": entry("cluster", json!({"server": server, "certificate-authority": "ca.crt"})),
            "users": entry("user", json!({"token": "token-of-alice"})),
        });
        world.cluster.write_file("config", config.to_string());
        for (field, text) in &self.0 {
            if let Some(name) = field.strip_prefix("file ") {
                world.cluster.write_file(name, text.replace("\\n", "\n"));
            }
        }
    }

    fn command(&self, world: &World, program: &std::path::Path, words: &[&str]) -> Command {
        let mut command = world.command();
        command.envs(self.list("env").map(|setting| setting.split_once('=').unwrap()));
        command.arg(program).args(words).args(self.list("flags"));
        command
    }

    /// Each way in which the two programs depart from the case.
    fn faults(&self, world: &World) -> Vec<String> {
        self.write_files(world);
        let (theirs, kubectl_reached) = world.observe(&mut self.command(world, &tools::kubectl(), &["version"]));
        let (ours, reached) = world.observe(&mut self.command(world, tools::plugin(), &["rollout-plan"]));
        let mut faults = Vec::new();
        if Some(&*kubectl_reached) != self.one("reaches").or(self.one("kubectl reaches")) {
            faults.push(format!("kubectl reaches {kubectl_reached}: {}", theirs.stderr));
        }
        let is_stopped = self.one("reaches").is_none() && !reached.contains(" as ");
        if reached != kubectl_reached && !is_stopped {
            faults.push(format!("the plugin reaches {reached}: {}", ours.stderr));
        }
        // The cluster has no KCP, so even a run that gets there ends so.
        if ours.code != 2 || ours.stderr.contains("hunter2") || self.all("says").any(|it| !ours.stderr.contains(it)) {
            faults.push(format!("the plugin exits with {}: {}", ours.code, ours.stderr));
        }
        if let Some(namespace) = self.one("namespace") {
            let (pods, _) = world.observe(&mut self.command(world, &tools::kubectl(), &["get", "pods"]));
            if !pods.stderr.contains(&format!("in {namespace} namespace"))
                || !ours.stderr.contains(&format!("in the namespace {namespace}\n"))
            {
                faults.push(format!("the namespaces are those of: {}{}", pods.stderr, ours.stderr));
            }
        }
        faults
    }
}

#[test]
fn the_plugin_reaches_what_kubectl_reaches() {
    let world = World::new();
    let mut report = String::new();
    for paragraph in include_str!("cases.txt").split("\n\n") {
        let lines = paragraph.lines().filter(|line| !line.starts_with('#'));
        let fields = lines.map(|line| line.split_once(": ").unwrap()).map(|(name, it)| (name.into(), world.fill(it)));
        let case = Case(fields.collect());
        if !case.0.is_empty() {
            report.extend(case.faults(&world).iter().map(|fault| format!("{paragraph}\n=> {fault}\n")));
        }
    }
    assert!(report.is_empty(), "{report}");
}
