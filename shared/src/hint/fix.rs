//! The advice of a finding or a failure.

use super::command::Command;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Fix {
    pub(super) parts: Vec<Part>,
    /// It advises flags of the command that made it, which another command that repeats it lacks.
    pub names_flags: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Prose(String),
    /// To be pasted, so it is never broken into lines.
    Command(Command),
    /// Named within a sentence.
    Quoted(Command),
    /// Other programs, already quoted for a shell, whose output the next command reads.
    Pipe(String),
}

impl Fix {
    pub fn run(lead: impl Into<String>, command: Command) -> Self {
        Self::from(lead.into()).and(command)
    }

    pub fn quoting(before: &str, command: Command, after: &str) -> Self {
        Self::from(before).and(Self { parts: vec![Part::Quoted(command)], names_flags: false }).and(after)
    }

    pub(crate) fn piping(lead: &str, pipeline: String, reader: Command) -> Self {
        Self::from(lead).and(Self { parts: vec![Part::Pipe(pipeline)], names_flags: false }).and(reader)
    }

    pub fn of_flags(advice: impl Into<Self>) -> Self {
        Self { names_flags: true, ..advice.into() }
    }

    pub fn and(mut self, more: impl Into<Self>) -> Self {
        self.parts.extend(more.into().parts);
        self
    }

    pub fn commands(&mut self) -> impl Iterator<Item = &mut Command> {
        self.parts.iter_mut().filter_map(|part| match part {
            Part::Command(command) | Part::Quoted(command) => Some(command),
            Part::Prose(_) | Part::Pipe(_) => None,
        })
    }

    pub fn prose(&mut self) -> impl Iterator<Item = &mut String> {
        self.parts.iter_mut().filter_map(|part| if let Part::Prose(prose) = part { Some(prose) } else { None })
    }
}

impl<Prose: AsRef<str>> From<Prose> for Fix {
    fn from(prose: Prose) -> Self {
        Self { parts: vec![Part::Prose(prose.as_ref().to_owned())], names_flags: false }
    }
}

impl From<Command> for Fix {
    fn from(command: Command) -> Self {
        Self { parts: vec![Part::Command(command)], names_flags: false }
    }
}
