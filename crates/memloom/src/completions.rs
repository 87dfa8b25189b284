//! `memloom completions`.

use crate::{cc, policy};
use anyhow::Result;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::Shell;
use std::io::Write;

/// clap never sees the options of `cc`, so they come from its help: `--name=VALUE` or `--name=a|b`.
fn compiler_options() -> Vec<Arg> {
    let help = cc::help();
    let words = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let option = |word: &str| {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let option = Arg::new(name.to_owned()).long(name.to_owned());
        let choices: Vec<String> = match (name, value) {
            (_, "") => return option.action(ArgAction::SetTrue),
            ("policy", _) => policy::SHIPPED.iter().map(|(name, _)| (*name).to_owned()).collect(),
            _ if value.starts_with(char::is_lowercase) => {
                value.split('|').map(str::to_owned).collect()
            }
            _ => return option,
        };
        option.action(ArgAction::Append).value_parser(PossibleValuesParser::new(choices))
    };
    let files = Arg::new("files").num_args(..).value_hint(ValueHint::FilePath);
    words.map(option).chain([files]).collect()
}

pub fn run(shell: Shell, command: Command) -> Result<u8> {
    let with_options = |compiler: Command| compiler.args(compiler_options());
    let mut command =
        command.mut_subcommand("cc", with_options).mut_subcommand("c++", with_options);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "memloom", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(0)
}
