//! `explain`, which also writes the docs page of codes.

use clap::{Args, ValueEnum};
use itertools::Itertools;
use kcp_shared::{
    catalogue::{self, SECTIONS},
    hint::{self, Fix, Subcommand, Target},
    plan::Code,
    text::some_of,
};

use crate::{
    invocation,
    outcome::{Exit, Failure, Result},
    terminal::{
        self,
        style::{self, paint},
        wrap,
    },
};

const PAGE_HEAD: &str = "# Codes

Every finding has a stable code. `kubectl kcp explain CODE` prints the same text as this page.

<!-- Written by: cargo run -q --bin kubectl-kcp -- explain -o markdown > docs/codes.md -->
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Markdown,
}

/// Say what a finding's code means, or list the codes
#[derive(Args, Debug)]
#[command(after_help = "Examples:
  kubectl kcp explain coredns-downgrade
  kubectl kcp explain")]
pub(crate) struct Command {
    /// As it stands in brackets in a plan or a denial
    code: Option<String>,
    /// The form of the list
    #[arg(short, long, value_enum, default_value = "text", value_name = "FORMAT", conflicts_with = "code")]
    output: Format,
}

impl Command {
    pub(crate) fn run(self) -> Result<Exit> {
        match (self.code, self.output) {
            (Some(name), _) => {
                let code = find(&name)?;
                let prose = invocation::with_own_name(code.explanation).split_whitespace().join(" ");
                let explanation = format!("  {}\n", wrap::lines(&prose, Some(79), 2, 2).join("\n  "));
                terminal::to_stdout(&format!("{}\n{explanation}", paint(style::BOLD, code.name)));
            }
            (None, Format::Text) => terminal::to_stdout(&list()),
            (None, Format::Markdown) => terminal::data_to_stdout(page().as_bytes())?,
        }
        Ok(Exit::Fine)
    }
}

/// Takes a code as it is pasted from a finding, too: `error[coredns-downgrade]:`.
fn find(typed: &str) -> Result<Code> {
    let name = typed.rsplit('[').next().unwrap_or(typed).trim_end_matches([']', ':']).to_lowercase();
    catalogue::all().find(|code| code.name == name).ok_or_else(|| {
        let list = hint::Command::plugin(Subcommand::Explain).against(Target::Nothing);
        let fix = match catalogue::resembling(&name).as_slice() {
            [] => Fix::quoting("", list, " lists them all"),
            near => format!("did you mean {}?", some_of(near.iter().map(|code| code.name))).into(),
        };
        Failure::new(format!("there is no code `{typed}`")).with_fix(fix)
    })
}

fn list() -> String {
    let mut sections = SECTIONS.iter().map(|section| {
        let names: String = section.codes().iter().map(|code| format!("  {code}\n")).collect();
        format!("{}\n{names}", paint(style::BOLD, section.title))
    });
    sections.join("\n")
}

fn page() -> String {
    let mut page = PAGE_HEAD.to_owned();
    for section in SECTIONS {
        page += &format!("\n## {}\n\n| Code | Meaning |\n|---|---|\n", section.title);
        for code in section.codes().iter() {
            page += &format!("| `{code}` | {} |\n", code.explanation.replace('|', "\\|"));
        }
    }
    page
}
