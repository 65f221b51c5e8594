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

/// Refuses an ARN of `s3tables` that no bucket or table can have.
pub(super) fn resource(text: &str) -> Result<(), String> {
    let parts: Vec<_> = text.splitn(6, ':').collect();
    let [_, _, service, _, _, resource] = parts[..] else { return Ok(()) };
    if service != "s3tables" {
        return action(service);
    }
    let Some((bucket, rest)) = resource.strip_prefix("bucket/").and_then(|it| it.split_once('/')) else {
        return Ok(());
    };
    let fixed = rest.split(['*', '?', '$']).next().unwrap_or_default();
    let can_be_id = |id: &str| {
        id.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-' | '*' | '?'))
            && (id.contains('*') || id.len() == UUID_CHARS)
    };
    let is_possible = match rest.strip_prefix("table/") {
        Some(id) => id.contains('$') || can_be_id(id),
        None => (fixed != rest && "table/".starts_with(fixed)) || (bucket.contains('*') && can_be_id(rest)),
    };
    is_possible.then_some(()).ok_or_else(|| {
        format!(
            "no table has the ARN {text:?}, so it restricts nothing. A table's ARN ends in its id; to go by name, use \
             conditions on s3tables:namespace and s3tables:tableName"
        )
    })
}
