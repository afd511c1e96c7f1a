//! Cuts a command into words as Hadoop does, which is not as a shell does.

use super::{Refusal, Result, conf::Conf, shipping::Shipment};

/// Only a space separates. A quote groups, but also ends the word before it, and empty quotes vanish.
pub fn words(command: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut quote = None;
    for character in command.chars() {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, ' ') => {}
            _ => {
                words.last_mut().into_iter().for_each(|word| word.push(character));
                continue;
            }
        }
        words.push(String::new());
    }
    words.retain(|word| !word.is_empty());
    words
}

pub fn translate(option: &str, command: &str, shipments: &[Shipment], conf: &mut Conf) -> Result<Vec<String>> {
    let mut argv = words(command);
    let Some(program) = argv.first_mut() else { return Err(Refusal::Usage(format!("-{option} is empty"))) };
    if let Some(shipment) = shipments.iter().find(|shipment| shipment.is_at(program)) {
        program.clone_from(&shipment.name);
    }
    if shipments.iter().all(|shipment| shipment.name != *program) && looks_like_a_class(program) {
        return super::lacking(&format!("-{option}"), command, "Java classes cannot run here, so use a command");
    }
    if argv.iter().any(|word| ["|", ">", "<", "&&", "||", ";", "2>&1"].contains(&word.as_str())) {
        conf.warn(format!("-{option} runs without a shell, as on Hadoop; for a pipeline, write sh -c '...'"));
    } else if command.contains("='") && !argv.iter().any(|word| word.contains("='"))
        || command.contains("=\"") && !argv.iter().any(|word| word.contains("=\""))
    {
        conf.warn(format!("in -{option} a quote ends the word before it, as on Hadoop, which gives {argv:?}"));
    }
    Ok(argv)
}

/// Whether `word` looks like a Java class, as `com.example.Mapper` does and `word.count.R` does not.
fn looks_like_a_class(word: &str) -> bool {
    let Some((package, class)) = word.rsplit_once('.') else { return false };
    let is_identifier = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "._$".contains(c));
    package.starts_with(|c: char| c.is_ascii_lowercase())
        && class.starts_with(|c: char| c.is_ascii_uppercase())
        && class.len() > 2
        && is_identifier(word)
}
