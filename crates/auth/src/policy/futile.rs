//! Finds restrictions that can never apply: in a Deny, or in the `Not` form of an Allow.
//!
//! Such a policy can be evaluated, so one that is stored goes on working. A new one is refused, since its author believes
//! that it protects something.

use super::action::NAMES;

const OWN_SERVICES: [&str; 2] = ["s3tables", "floeberg"];
const UUID_CHARS: usize = 36;

/// Refuses what looks like a misspelling of one of our services or actions. Those of other services are left alone.
pub(super) fn action(text: &str) -> Result<(), String> {
    let folded = text.to_ascii_lowercase();
    let service = folded.split(':').next().unwrap_or_default();
    let distance = |name: &str, given: &str| strsim::osa_distance(&name.to_ascii_lowercase(), given);
    let meant = if folded.contains(['*', '?']) || !["iam", "sts"].contains(&service) {
        OWN_SERVICES
            .into_iter()
            .find(|own| !service.contains(['*', '?']) && (1..=2).contains(&distance(own, service)))
    } else {
        NAMES
            .iter()
            .copied()
            .min_by_key(|name| distance(name, &folded))
            .filter(|name| distance(name, &folded) == 1)
    };
    meant.map_or(Ok(()), |meant| {
        Err(format!("{text:?} names nothing, and so restricts nothing: did you mean {meant}?"))
    })
}

/// Whether a pattern comes to a wildcard or a variable within `word`.
fn may_begin(pattern: &str, word: &str) -> bool {
    pattern.split_once(['*', '?', '$']).is_some_and(|(fixed, _)| word.starts_with(fixed))
}

/// Refuses an ARN of `s3tables` that no bucket or table can have.
pub(super) fn resource(text: &str) -> Result<(), String> {
    let parts: Vec<_> = text.splitn(6, ':').collect();
    let [_, _, service, region, account, resource] = parts[..] else { return Ok(()) };
    if service != "s3tables" {
        return action(service);
    }
    let path = resource.strip_prefix("bucket/");
    let is_name = |name: &str| {
        name.contains('$') || name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '*' | '?'))
    };
    let is_bucket = path.map_or(may_begin(resource, "bucket/"), |it| it.split('/').take(1).all(is_name));
    if region.is_empty() || account.is_empty() || !is_bucket {
        return Err(format!(
            "nothing has the ARN {text:?}, so it restricts nothing. A table bucket's is \
             arn:aws:s3tables:<region>:<account>:bucket/<name>"
        ));
    }
    let Some((bucket, rest)) = path.and_then(|it| it.split_once('/')) else { return Ok(()) };
    let can_be_id = |id: &str| {
        id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-' | '*' | '?'))
            && (id.contains('*') || id.len() == UUID_CHARS)
    };
    let is_possible = match rest.strip_prefix("table/") {
        Some(id) => id.contains('$') || can_be_id(id),
        None => may_begin(rest, "table/") || (bucket.contains('*') && can_be_id(rest)),
    };
    is_possible.then_some(()).ok_or_else(|| {
        format!(
            "no table has the ARN {text:?}, so it restricts nothing. A table's ARN ends in its id; to go by name, use \
             conditions on s3tables:namespace and s3tables:tableName"
        )
    })
}
