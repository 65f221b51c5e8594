//! Reads the REST protocol's predicates and binds them to a schema, in one pass.

use metadata::PrimitiveType;
use serde_json::value::RawValue;

use super::node::{Node, depth, read};
use super::operand::{Literal, Operand, Scope};
use super::{Filter, Term, Test};
use crate::error::{excerpt, invalid};
use crate::transform::result_type;
use crate::value::Value;
use crate::{Result, limits};

/// A filter that selects at least the rows that `json` does: what statistics cannot judge becomes "true".
pub(crate) fn bind(json: &RawValue, scope: Scope<'_>) -> Result<Filter<Term>> {
    // Told first, because each level is parsed again for every level above it.
    if depth(json) > limits::FILTER_DEPTH {
        return Err(invalid!("Invalid filter: nested deeper than {} levels", limits::FILTER_DEPTH));
    }
    // A loop, because a thread's stack has no room for recursion this deep.
    let (mut steps, mut bound) = (vec![Step::Bind { json, negated: false }], Vec::new());
    while let Some(step) = steps.pop() {
        match step {
            Step::Bind { json, negated } => match Node::parse(json)? {
                None => bound.push(constant(json, negated)?),
                Some(node) if matches!(node.kind.as_str(), "not" | "and" | "or") => {
                    steps.extend(parts(&node, negated)?);
                }
                Some(node) => bound.push(leaf(&node, scope, negated)?),
            },
            Step::Join { all } => {
                let both = bound.split_off(bound.len().saturating_sub(2));
                bound.push(Filter::join(all, both));
            }
        }
    }
    Ok(Filter::join(true, bound))
}

/// Whether `json` is the constant "true" itself. A bound filter cannot tell, since it may select more.
pub(crate) fn is_true(json: &RawValue) -> bool {
    json.get() == "true" || Node::parse(json).is_ok_and(|node| node.is_some_and(|node| node.kind == "true"))
}

enum Step<'a> {
    /// Binds a predicate, or its negation.
    Bind { json: &'a RawValue, negated: bool },
    /// Joins the two filters that were bound last.
    Join { all: bool },
}

/// The steps for a `not`, `and` or `or`, the last one first.
fn parts<'a>(node: &Node<'a>, negated: bool) -> Result<Vec<Step<'a>>> {
    let part = |name, member, negated| node.require(name, member).map(|json| Step::Bind { json, negated });
    if node.kind == "not" {
        return Ok(vec![part("child", node.child, !negated)?]);
    }
    let all = (node.kind == "and") != negated;
    Ok(vec![Step::Join { all }, part("right", node.right, negated)?, part("left", node.left, negated)?])
}

fn constant(json: &RawValue, negated: bool) -> Result<Filter<Term>> {
    Ok(Filter::constant(read::<bool>(json, "a predicate")? != negated))
}

fn leaf(node: &Node<'_>, scope: Scope<'_>, negated: bool) -> Result<Filter<Term>> {
    // The spec's logic has two values: `x < 5` is false for a null or NaN, so `not (x < 5)` is true.
    let selects_unordered = negated && matches!(node.kind.as_str(), "lt" | "lt-eq" | "gt" | "gt-eq");
    let (operator, negated) = match node.kind.as_str() {
        "true" => return Ok(Filter::constant(!negated)),
        "false" => return Ok(Filter::constant(negated)),
        "literal" => return constant(node.require("value", node.value)?, negated),
        "is-null" => (Operator::IsNull, negated),
        "not-null" => (Operator::IsNull, !negated),
        "is-nan" => (Operator::IsNan, negated),
        "not-nan" => (Operator::IsNan, !negated),
        "lt" => (Operator::Less, negated),
        "gt-eq" => (Operator::Less, !negated),
        "gt" => (Operator::Greater, negated),
        "lt-eq" => (Operator::Greater, !negated),
        "eq" => (Operator::Equal, negated),
        "not-eq" => (Operator::Equal, !negated),
        "starts-with" => (Operator::StartsWith, negated),
        "not-starts-with" => (Operator::StartsWith, !negated),
        "in" => (Operator::In, negated),
        "not-in" => (Operator::In, !negated),
        other => return Err(invalid!("Invalid filter: {} is not a predicate", excerpt(other))),
    };
    let (operator, subject, constants) = operands(node, operator, scope)?;
    let (Operand::Term { term, required }, Some(constants)) = (subject, constants) else {
        return Ok(Filter::constant(true));
    };
    if required && operator == Operator::IsNull {
        return Ok(Filter::constant(negated));
    }
    let kind = result_type(&term.transform, &term.source);
    let Some(test) = operator.test(&kind, &constants)? else { return Ok(Filter::constant(true)) };
    let test = if negated { test.negated() } else { test };
    if !selects_unordered {
        return Ok(Filter::Test(term, test));
    }
    let is_floating = matches!(kind, PrimitiveType::Float | PrimitiveType::Double);
    let tests = [Some(test), (!required).then_some(Test::IsNull), is_floating.then_some(Test::IsNan)];
    Ok(Filter::Any(tests.into_iter().flatten().map(|test| Filter::Test(term.clone(), test)).collect()))
}

/// The predicates, but for negation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    IsNull,
    IsNan,
    Less,
    Greater,
    Equal,
    StartsWith,
    In,
}

impl Operator {
    fn test(self, kind: &PrimitiveType, constants: &[Literal<'_>]) -> Result<Option<Test>> {
        if self == Self::IsNan && !matches!(kind, PrimitiveType::Float | PrimitiveType::Double) {
            return Err(invalid!("Invalid filter: a {kind} cannot be tested for NaN"));
        }
        if self == Self::StartsWith && *kind != PrimitiveType::String {
            return Err(invalid!("Invalid filter: a {kind} cannot be tested for a prefix"));
        }
        let values: Vec<Option<Value>> =
            constants.iter().map(|literal| literal.read(kind)).collect::<Result<_>>()?;
        let Some(mut values) = values.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        Ok(match self {
            Self::IsNull => Some(Test::IsNull),
            Self::IsNan => Some(Test::IsNan),
            Self::Less => values.pop().map(Test::Less),
            Self::Greater => values.pop().map(Test::Greater),
            Self::StartsWith => values.pop().map(Test::StartsWith),
            Self::Equal | Self::In => Some(Test::one_of(values)),
        })
    }
}

/// The subject, and the constants that it is tested against: `None` if it is compared with something else.
fn operands<'a>(
    node: &Node<'a>,
    operator: Operator,
    scope: Scope<'_>,
) -> Result<(Operator, Operand<'a>, Option<Vec<Literal<'a>>>)> {
    let subject = |name, member| match node.term {
        Some(term) => scope.term(term),
        None => scope.operand(node.require(name, member)?),
    };
    if let Operator::IsNull | Operator::IsNan = operator {
        return Ok((operator, subject("child", node.child)?, Some(Vec::new())));
    }
    if operator == Operator::In {
        let constants = set(node.require("list of values", node.values)?, scope)?;
        return Ok((operator, subject("child", node.child)?, Some(constants)));
    }
    let other = scope.operand(node.require("value", node.value.or(node.right))?)?;
    Ok(match (operator, subject("left", node.left)?, other) {
        (_, subject, Operand::Literal(literal)) | (Operator::Equal, Operand::Literal(literal), subject) => {
            (operator, subject, Some(vec![literal]))
        }
        (Operator::Less, Operand::Literal(literal), subject) => {
            (Operator::Greater, subject, Some(vec![literal]))
        }
        (Operator::Greater, Operand::Literal(literal), subject) => {
            (Operator::Less, subject, Some(vec![literal]))
        }
        (_, subject, _) => (operator, subject, None),
    })
}

fn set<'a>(json: &'a RawValue, scope: Scope<'_>) -> Result<Vec<Literal<'a>>> {
    let (list, data_type) = match Node::parse(json)? {
        Some(node) => (node.require("list of values", node.values)?, node.data_type),
        None => (json, None),
    };
    let constant = |json| match scope.operand(json)? {
        Operand::Literal(literal) => Ok(Literal { data_type: literal.data_type.or(data_type), ..literal }),
        _ => {
            Err(invalid!("Invalid filter: a set holds only constants, not {}", excerpt(RawValue::get(json))))
        }
    };
    read::<Vec<&RawValue>>(list, "a list of values")?.into_iter().map(constant).collect()
}
