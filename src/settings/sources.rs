//! Merges the command line, the variables and the settings file, and names what is mistyped in them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::builder::ValueParser;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, Parser};
use toml::Value;

use crate::data_dir::ROOT_KEY_VARIABLES;

const SERVE: &str = "serve";
/// The commands that read the settings file. Each takes from it the settings that it has.
const CONFIGURED: [&str; 3] = [SERVE, "restore", "rotate-key"];
/// A name within this many edits of a setting's is taken for a slip.
const SLIP_EDITS: usize = 2;
/// What a web page or a word processor leaves in text, where it looks like TOML's own characters.
const PASTED: [char; 5] = ['\u{a0}', '“', '”', '‘', '’'];

/// Parses the command line. The settings file's keys join it as flags, where nothing outranks them.
pub fn parse<Cli: Parser>() -> Result<Cli> {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let command = Cli::command();
    let matches = command.clone().get_matches_from(&arguments);
    let chosen = matches.subcommand().filter(|(name, _)| CONFIGURED.contains(name));
    let Some((serve, (name, given))) = command.find_subcommand(SERVE).zip(chosen) else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };
    check_variables(serve)?;
    let Some(file) = given.get_one::<PathBuf>("config") else {
        return Ok(Cli::from_arg_matches(&matches)?);
    };
    let flags = flags_from(file, serve, command.find_subcommand(name).unwrap_or(serve), given);
    // The rest has been parsed once already, so whatever is wrong now is in the file.
    let parsed = flags.and_then(|flags| {
        Cli::try_parse_from(arguments.into_iter().chain(flags)).map_err(|error| {
            let message = error.to_string();
            anyhow!("{}", message.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default())
        })
    });
    parsed.with_context(|| format!("in the settings file {}", file.display()))
}

/// Other programs set `FLOEBERG_*` variables too (Kubernetes does, for a service of that name), so only
/// one that is nearly a setting stops the start.
fn check_variables(serve: &Command) -> Result<()> {
    let settings = serve.get_arguments().filter_map(|flag| flag.get_env()?.to_str());
    let known: Vec<&str> = settings.chain(ROOT_KEY_VARIABLES).collect();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if !name.starts_with("FLOEBERG_") || known.contains(&name.as_str()) {
            continue;
        }
        match nearest(&name.to_uppercase(), known.iter().copied()) {
            Some(meant) => bail!("{name} is not a setting; did you mean {meant}?"),
            None => eprintln!("warning: {name} is not a setting, and is ignored"),
        }
    }
    Ok(())
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.map(|known| (strsim::damerau_levenshtein(name, known), known));
    distances.filter(|(edits, _)| *edits <= SLIP_EDITS).min().map(|(_, known)| known)
}

fn flags_from(file: &Path, serve: &Command, chosen: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = String::from_utf8(std::fs::read(file)?).map_err(|_| anyhow!("it must be saved as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    // The parser's own message would quote the line, which may hold the database's password.
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count();
        let pasted = text.lines().nth(line).is_some_and(|it| it.contains(PASTED));
        let hint = if pasted { " (it has a no-break space or a curly quote: type it again)" } else { "" };
        anyhow!("line {}: {}{hint}", line + 1, error.message())
    })?;
    let settings: Vec<&Arg> = serve.get_arguments().filter(|flag| flag.get_id() != "config").collect();
    let mut flags = Vec::new();
    for (key, value) in table {
        let name = key.replace('_', "-");
        let Some(setting) = settings.iter().find(|flag| flag.get_long() == Some(&name)) else {
            let meant = nearest(&name, settings.iter().filter_map(|flag| flag.get_long()));
            let hint = meant.map(|meant| format!("; did you mean {meant}?")).unwrap_or_default();
            bail!("{key:?} is not a setting{hint}");
        };
        if !chosen.get_arguments().any(|flag| flag.get_id() == setting.get_id()) {
            continue;
        }
        let source = given.value_source(setting.get_id().as_str());
        if source.is_none_or(|source| source == ValueSource::DefaultValue) {
            let values = match value {
                Value::Array(values) if setting.get_value_delimiter().is_some() => values,
                value => vec![value],
            };
            for value in values {
                let text = text_of(setting, value).with_context(|| format!("{key} must be a string"))?;
                flags.push(format!("--{name}={text}").into());
            }
        }
    }
    Ok(flags)
}

fn text_of(setting: &Arg, value: Value) -> Option<String> {
    let is_switch = setting.get_value_parser().type_id() == ValueParser::bool().type_id();
    match value {
        Value::String(text) => Some(text),
        Value::Integer(number) => Some(number.to_string()),
        Value::Boolean(switch) if is_switch => Some(switch.to_string()),
        _ => None,
    }
}
