//! `namespace.table`, as it is typed. A part that holds a dot goes in double quotes, as in SQL.

/// The parts of a dotted name. A part that is only spaces is refused, unless it is quoted.
pub fn split(text: &str) -> Result<Vec<String>, String> {
    let (mut parts, mut part, mut quoted, mut is_meant) = (Vec::new(), String::new(), false, false);
    let mut chars = text.chars().map(Some).chain([None]).peekable();
    while let Some(c) = chars.next() {
        match c {
            Some('"') if quoted && chars.next_if_eq(&Some('"')).is_some() => part.push('"'),
            Some('"') => (quoted, is_meant) = (!quoted, true),
            Some(c) if quoted || c != '.' => {
                part.push(c);
                is_meant |= !c.is_whitespace();
            }
            _ if quoted || part.is_empty() || !is_meant => {
                return Err(format!("{text:?} has an empty part or an open quote"));
            }
            _ => {
                parts.push(std::mem::take(&mut part));
                is_meant = false;
            }
        }
    }
    Ok(parts)
}

/// The namespace and the name in `text`. A lone name is in the namespace `around`, unless that is empty.
pub fn split_table(text: &str, around: &[String]) -> Result<(Vec<String>, String), String> {
    let mut parts = split(text)?;
    let name = parts.pop();
    let namespace = if parts.is_empty() { around.to_vec() } else { parts };
    let name = name.filter(|_| !namespace.is_empty()).ok_or("expected NAMESPACE.TABLE")?;
    Ok((namespace, name))
}

/// What [`split`] reads as `parts`.
pub fn join<'a>(parts: impl IntoIterator<Item = &'a String>) -> String {
    let quote = |part: &String| match part.contains(['.', '"']) || part.trim() != part {
        true => format!("\"{}\"", part.replace('"', "\"\"")),
        false => part.clone(),
    };
    parts.into_iter().map(quote).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_printed_can_be_typed() {
        let parts = ["a", "b.c", " ", "say \"hi\""].map(String::from);
        assert_eq!(join(&parts), r#"a."b.c"." "."say ""hi""""#);
        assert_eq!(split(&join(&parts)), Ok(parts.into()));
        for text in ["t", "a..t", "a.", "a.\"t", "a. ", " .t", "a.\"\""] {
            assert!(split_table(text, &[]).is_err(), "{text}");
        }
        assert_eq!(split_table("t", &["a".into()]), Ok((vec!["a".into()], "t".into())));
    }
}
