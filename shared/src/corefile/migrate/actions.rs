//! Carries out a rule's action. Those that need more than a few lines have modules of their own.

use std::collections::HashSet;

use super::{codes, forwarders, pass::Pass, rules::Action, transfer};
use crate::corefile::{
    model::written::{Line, Plugin, Server},
    zones::{Key, has_leading_dot},
};

impl<'d> Pass<'d> {
    pub(crate) fn run(&mut self, server: &Server<'d>) {
        let rule = self.rule;
        let mut plugins = server.plugins.iter().filter(|plugin| rule.concerns(plugin.name));
        match rule.action {
            Action::SeparateForwarders if plugins.next().is_some() => forwarders::separate(self, server),
            Action::ExtractTransfer => transfer::extract(self, server),
            Action::InlineTransfer if plugins.next().is_some() => transfer::inline(self, server),
            Action::RenameZone => server.keys.into_iter().for_each(|keys| self.rename_zone(keys)),
            Action::DropDottedKeys => server.keys.into_iter().for_each(|keys| self.drop_dotted_keys(keys)),
            Action::AddPlugin => {
                let added = rule.words[0];
                if let Some(trigger) = plugins.find_map(|plugin| plugin.line)
                    && let Some(body) = server.body()
                    && !server.may_have(added)
                {
                    self.editor.append(body, "", &[added]);
                    self.explain(trigger, format!("add `{added}` to this server block"));
                }
            }
            Action::DropRepeats => {
                for line in plugins.skip(1).filter_map(|plugin| plugin.line) {
                    // A line of a snippet may be the first in another block.
                    if server.body().is_some_and(|body| std::ptr::eq(body, line.parent)) {
                        self.editor.delete_line(line);
                        self.explain(line, format!("remove the second `{}`", line.name()));
                    }
                }
            }
            _ => {
                for plugin in plugins {
                    plugin.line.into_iter().for_each(|line| self.plugin(server, plugin, line));
                    plugin.options.iter().for_each(|&option| self.option(plugin, option));
                }
            }
        }
    }

    fn plugin(&mut self, server: &Server<'d>, plugin: &Plugin<'d>, line: Line<'d>) {
        let (words, name) = (&self.rule.words, plugin.name);
        match self.rule.action {
            Action::ConvertProxyOptions => forwarders::convert_proxy_options(self, plugin, line),
            Action::Note if self.remarks.is_empty() => {
                self.remark(line, codes::BEHAVIOUR.info(&self.rule.reason));
            }
            Action::RenamePlugin => {
                self.editor.replace_word(line.token(0), words[0]);
                self.explain(line, format!("replace `{name}` with `{}`", words[0]));
            }
            Action::AddOption if plugin.options.iter().all(|option| ![words[0], "import"].contains(&option.name())) => {
                let option = words.join(" ");
                self.editor.add_options(line, &[&option]);
                self.explain(line, format!("add `{option}` to `{name}`"));
            }
            Action::DefaultArgument if line.count() == 1 => {
                self.editor.add_word(line, words[0]);
                self.explain(line, format!("write `{name} {}`", words[0]));
            }
            Action::DropArgumentsBut if line.count() > 1 => {
                let kept = usize::from(line.word(1).is_some_and(|first| words.contains(&first)));
                if line.count() > 1 + kept {
                    self.editor.delete_words(line.token(1 + kept)..line.entry.words.end);
                    self.explain(line, format!("remove the arguments of `{name}`"));
                }
            }
            Action::DropPluginWithout if !server.may_have(words[0]) => {
                self.editor.delete_line(line);
                self.explain(line, format!("remove `{name}`"));
            }
            Action::DropIfMissing
                if !self.knowledge.has_plugin(name, self.to) && self.knowledge.has_plugin(name, self.from) =>
            {
                self.editor.delete_line(line);
                self.lost(line, format!("remove `{name}`"), &format!("CoreDNS {} does not have it", self.to));
            }
            _ => {}
        }
    }

    fn option(&mut self, plugin: &Plugin<'d>, option: Line<'d>) {
        let (words, name) = (&self.rule.words, option.name());
        let named = words.first() == Some(&name);
        let is_known = || self.knowledge.has_option(plugin.name, name, self.to);
        match self.rule.action {
            Action::DropOption if option.words().take(words.len()).eq(words.iter().copied()) => {
                self.drop_option(plugin, option, &self.rule.reason);
            }
            Action::DropUnknownOptions if name != "import" && !name.contains("{$") && !is_known() => {
                self.drop_option(plugin, option, &self.rule.reason);
            }
            Action::DropOptionsIfMissing if words.contains(&name) && !is_known() => {
                self.lose_option(plugin, option, &format!("CoreDNS {} does not have it", self.to));
            }
            Action::ReplaceOption if named => {
                let replacement = words[1..].join(" ");
                self.editor.replace_word(option.token(0), &replacement);
                self.explain(option, format!("replace `{name}` with `{replacement}`"));
            }
            Action::FirstValue if named && option.count() > 2 => {
                self.editor.delete_words(option.token(2)..option.entry.words.end);
                self.explain(option, format!("keep only the first value of `{name}`"));
            }
            Action::DropValue if named => {
                let is_dropped =
                    |&index: &usize| option.word(index).is_some_and(|value| value.eq_ignore_ascii_case(words[1]));
                let dropped: Vec<_> = (1..option.count()).filter(is_dropped).map(|index| option.token(index)).collect();
                if dropped.is_empty() {
                    return;
                }
                if dropped.len() == option.count() - 1 {
                    self.editor.delete_option(plugin.line, option);
                }
                self.editor.delete_words(dropped);
                self.lost(option, format!("remove {} from `{name}`", words[1]), &self.rule.reason);
            }
            Action::PrefixOption if name.eq_ignore_ascii_case(words[0]) => {
                self.editor.replace_word(option.token(0), format!("{} {name}", words[1]));
                self.explain(option, format!("put `{}` before `{name}`", words[1]));
            }
            Action::UnprefixOption if name.eq_ignore_ascii_case(words[0]) => {
                self.editor.delete_words([option.token(0)]);
                self.explain(option, format!("remove the word `{name}`"));
            }
            Action::AddDirectoryTemplate if name == "directory" && option.count() == 3 => {
                self.editor.add_word(option, "{1}");
                self.edited(option, "add the template `{1}`", "it was the default, and is required from 1.5.1");
            }
            Action::MoveDirectoryTimeout if name == "directory" => self.move_directory_timeout(plugin, option),
            _ => {}
        }
    }

    fn move_directory_timeout(&mut self, plugin: &Plugin<'d>, directory: Line<'d>) {
        let Some(Ok(seconds)) = directory.word(4).map(str::parse::<i64>) else { return };
        self.editor.delete_words([directory.token(4)]);
        if plugin.options_named("reload").next().is_none() {
            self.editor.append(directory.parent, "", &[&format!("reload {}s", seconds.max(1))]);
        }
        self.edited(directory, "leave the interval to `reload`", "`directory` lost that argument in 1.5.0");
    }

    fn rename_zone(&mut self, keys: Line<'d>) {
        let (old, new) = (self.rule.words[0], self.rule.words[1]);
        for (index, key) in keys.words().enumerate().filter(|(_, key)| key.contains(old)) {
            if Key::parse(key).zone == old {
                self.editor.replace_word(keys.token(index), key.replacen(old, new, 1));
                self.explain(keys, format!("replace `{old}` with `{new}`"));
            }
        }
    }

    /// A key with a leading dot matched no query. Beside the same key without the dot, nothing is lost with it.
    fn drop_dotted_keys(&mut self, keys: Line<'d>) {
        let is_dotted = |key: &Key| has_leading_dot(key.zone);
        let parsed = || keys.words().map(Key::parse);
        if !parsed().any(|key| is_dotted(&key)) {
            return;
        }
        let live: HashSet<_> = parsed().filter(|key| !is_dotted(key)).map(Key::identity).collect();
        let (dropped, kept): (Vec<_>, Vec<_>) = keys.words().enumerate().partition(|&(_, word)| {
            let key = Key::parse(word);
            is_dotted(&key) && live.contains(&key.identity())
        });
        for (index, word) in dropped {
            self.editor.delete_words([keys.token(index)]);
            self.explain(keys, format!("remove the key `{}`", Key::parse(word).text));
        }
        if let Some(&(index, word)) = kept.last().filter(|(index, _)| index + 1 < keys.count())
            && let Some(key) = word.strip_suffix(',')
        {
            self.editor.replace_word(keys.token(index), key);
        }
    }
}
