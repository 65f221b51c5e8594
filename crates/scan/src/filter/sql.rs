//! Reads the part of SQL's `WHERE` that a filter can hold.

use metadata::{PrimitiveType, Schema, Transform};
use sqlparser::ast::{BinaryOperator as Op, Expr, Ident, InTarget, UnaryOperator, Value as Constant};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::operand::locate;
use super::{Filter, Term, Test};
use crate::error::{excerpt, invalid};
use crate::value::{Value, parse_value};
use crate::{Result, limits};

pub(crate) fn parse(text: &str, schema: &Schema) -> Result<Filter<Term>> {
    if text.len() > limits::SQL_BYTES {
        return Err(invalid!("Invalid filter: it is longer than {} bytes", limits::SQL_BYTES));
    }
    let read = || -> std::result::Result<Expr, ParserError> {
        let parser = Parser::new(&DuckDbDialect {}).with_recursion_limit(limits::SQL_DEPTH);
        let mut parser = parser.try_with_sql(text)?;
        let condition = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| condition)
    };
    Binder(schema).condition(&read().map_err(|cause| invalid!("Invalid filter: {cause}"))?, false)
}

struct Binder<'a>(&'a Schema);

impl Binder<'_> {
    fn condition(&self, expr: &Expr, negated: bool) -> Result<Filter<Term>> {
        match expr {
            Expr::Nested(inner) => self.condition(inner, negated),
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.condition(expr, !negated),
            Expr::BinaryOp { op: op @ (Op::And | Op::Or), .. } => {
                // A chain is as deep as it is long, so it is followed in a loop.
                let (mut rest, mut parts) = (expr, Vec::new());
                while let Expr::BinaryOp { left, op: next, right } = rest
                    && next == op
                {
                    parts.push(self.condition(right, negated)?);
                    rest = left;
                }
                parts.push(self.condition(rest, negated)?);
                Ok(Filter::join((*op == Op::And) != negated, parts))
            }
            Expr::Value(it) if let Constant::Boolean(value) = it.value => {
                Ok(Filter::constant(value != negated))
            }
            _ => {
                let (term, tests, is_opposite) = self.tests(expr)?;
                let negated = negated != is_opposite;
                let test =
                    |test: Test| Filter::Test(term.clone(), if negated { test.negated() } else { test });
                Ok(Filter::join(!negated, tests.into_iter().map(test).collect()))
            }
        }
    }

    /// A column, tests that it must all pass, and whether the opposite is meant.
    fn tests(&self, expr: &Expr) -> Result<(Term, Vec<Test>, bool)> {
        Ok(match expr {
            Expr::IsNull(column) | Expr::IsNotNull(column) => {
                (self.column(column)?, vec![Test::IsNull], matches!(expr, Expr::IsNotNull(_)))
            }
            Expr::In { expr, target: InTarget::List(list), negated, .. } => {
                let term = self.column(expr)?;
                let values = list.iter().map(|it| constant(it, &term)).collect::<Result<_>>()?;
                (term, vec![Test::one_of(values)], *negated)
            }
            Expr::Between { expr, negated, low, high } => {
                let term = self.column(expr)?;
                let tests = vec![Test::AtLeast(constant(low, &term)?), Test::AtMost(constant(high, &term)?)];
                (term, tests, *negated)
            }
            Expr::Like { negated, any: false, expr, pattern, escape_char: None } => {
                let term = self.column(expr)?;
                let test = prefix(constant(pattern, &term)?).filter(|_| term.source == PrimitiveType::String);
                let only =
                    || invalid!("Invalid filter: LIKE takes a column of text and a prefix, such as 'abc%'");
                (term, vec![test.ok_or_else(only)?], *negated)
            }
            Expr::BinaryOp { left, op, right } => self.comparison(left, op, right)?,
            _ => match self.column(expr)? {
                term if term.source == PrimitiveType::Boolean => {
                    (term, vec![Test::In(vec![Value::Integer(1)])], false)
                }
                _ => return Err(unsupported()),
            },
        })
    }

    fn comparison(&self, left: &Expr, op: &Op, right: &Expr) -> Result<(Term, Vec<Test>, bool)> {
        let is_flipped = name_in(left).is_none();
        let (column, other) = if is_flipped { (right, left) } else { (left, right) };
        let term = self.column(column)?;
        let value = constant(other, &term)?;
        let test = match (op, is_flipped) {
            (Op::Eq | Op::NotEq, _) => Test::In(vec![value]),
            (Op::Lt, false) | (Op::Gt, true) => Test::Less(value),
            (Op::LtEq, false) | (Op::GtEq, true) => Test::AtMost(value),
            (Op::Gt, false) | (Op::Lt, true) => Test::Greater(value),
            (Op::GtEq, false) | (Op::LtEq, true) => Test::AtLeast(value),
            _ => return Err(unsupported()),
        };
        Ok((term, vec![test], *op == Op::NotEq))
    }

    fn column(&self, expr: &Expr) -> Result<Term> {
        let parts = name_in(expr).ok_or_else(unsupported)?;
        let name = Vec::from_iter(parts.iter().map(|part| part.value.as_str())).join(".");
        let field = self.0.field_by_name(&name, true).or_else(|| self.0.field_by_name(&name, false));
        let field =
            field.ok_or_else(|| invalid!("Invalid filter: the table has no column {}", excerpt(&name)))?;
        match locate(&self.0.fields, field.id) {
            Some((source, _)) if *source != PrimitiveType::Unknown && !source.is_spatial() => {
                Ok(Term { column: field.id, source: source.clone(), transform: Transform::Identity })
            }
            _ => {
                Err(invalid!("Invalid filter: the column {name} does not hold one plain value for each row"))
            }
        }
    }
}

fn name_in(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

fn constant(expr: &Expr, Term { source: kind, .. }: &Term) -> Result<Value> {
    let (sign, literal) = match expr {
        Expr::Value(literal) => ("", &literal.value),
        Expr::TypedString(typed) => ("", &typed.value.value),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if let Expr::Value(it) = &**expr => ("-", &it.value),
        Expr::Identifier(name) => {
            let name = excerpt(&name.value);
            return Err(invalid!(
                "Invalid filter: {name} is not a constant; text goes in single quotes, as '{name}'"
            ));
        }
        _ => return Err(unsupported()),
    };
    let text = match literal {
        Constant::Number(text, _) | Constant::SingleQuotedString(text) | Constant::HexStringLiteral(text) => {
            [sign, text].concat()
        }
        Constant::Boolean(value) => value.to_string(),
        Constant::Null => return Err(invalid!("Invalid filter: nothing equals NULL; write IS NULL")),
        _ => return Err(unsupported()),
    };
    let value = parse_value(kind, &text).flatten();
    value.ok_or_else(|| invalid!("Invalid filter: {:?} is not a value of type {kind}", excerpt(&text)))
}

fn prefix(pattern: Value) -> Option<Test> {
    let pattern = pattern.bytes()?;
    let start = pattern.strip_suffix(b"%");
    let plain = Some(start.unwrap_or(pattern)).filter(|it| !it.iter().any(|byte| b"%_".contains(byte)))?;
    let value = Value::Bytes(plain.into());
    Some(if start.is_some() { Test::StartsWith(value) } else { Test::In(vec![value]) })
}

fn unsupported() -> crate::Error {
    invalid!(
        "Invalid filter: it can only compare columns with constants, by =, <>, <, <=, >, >=, IN, BETWEEN, \
         LIKE 'prefix%' and IS NULL, under AND, OR and NOT"
    )
}
