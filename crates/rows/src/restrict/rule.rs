//! Which rows and columns a restricted mirror has. It goes by field ids, so a rename changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use metadata::{Field, PrimitiveType, Schema, Type};
use scan::Predicate;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::unfit;

/// What takes the place of a column's values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mask {
    Null,
    Hash,
}

/// A change to a rule, by the names of columns. What it does not mention stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Amendment {
    /// The condition of SQL's `WHERE`.
    #[serde(rename = "where")]
    pub filter: Option<String>,
    pub hide: Vec<String>,
    pub mask: BTreeMap<String, Mask>,
    pub show: Vec<String>,
}

/// It is stored, so its fields must keep their names.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Rule {
    /// The condition, and the columns that its names stood for.
    filter: Option<(String, Schema)>,
    /// The primitives and variants that the mirror has, masked or not. Any other stays out.
    shown: BTreeSet<i32>,
    hidden: BTreeSet<i32>,
    masks: BTreeMap<i32, Mask>,
    /// The name and the type of each column that is tested, hidden or masked.
    named: BTreeMap<i32, (String, String)>,
}

impl Rule {
    /// The rule that `amendment` makes of `old`, or else of one that shows all of `schema`.
    pub fn amended(old: Option<&Self>, amendment: &Amendment, schema: &Schema) -> Result<Self> {
        let Amendment { filter, hide, mask, show } = amendment;
        if old.is_none() && !show.is_empty() {
            return Err(unfit!(
                "A new rule shows every column that is not hidden, so --show is only for a restricted mirror that exists"
            ));
        }
        let all = || Self { shown: schema.fields.iter().flat_map(leaves).collect(), ..Self::default() };
        let mut rule = old.cloned().unwrap_or_else(all);
        let exists = |id: &i32| schema.field(*id).is_some();
        [&mut rule.shown, &mut rule.hidden].into_iter().for_each(|ids| ids.retain(exists));
        rule.masks.retain(|id, _| exists(id));
        rule.set_filter(filter.as_deref(), schema)?;

        let mut names = BTreeMap::new();
        let mut find = |name: &String| {
            let found =
                schema.field_by_name(name.trim(), true).or_else(|| schema.field_by_name(name.trim(), false));
            let field = found.ok_or_else(|| unfit!("The source has no column {name:?}"))?;
            let is_new = names.insert(field.id, name.trim().to_owned()).is_none();
            is_new.then_some(field).ok_or_else(|| unfit!("The column {name} is named twice"))
        };
        for name in hide {
            rule.hide(find(name)?);
        }
        for (name, mask) in mask {
            let field = find(name)?;
            check_mask(schema, field, *mask)?;
            rule.show(field);
            rule.masks.insert(field.id, *mask);
        }
        for name in show {
            rule.show(find(name)?);
        }

        let tested = rule.predicate()?.columns();
        let ids = tested.iter().chain(&rule.hidden).chain(rule.masks.keys());
        let pin = |field: &Field| {
            let earlier = rule.named.get(&field.id).map(|(name, _)| name);
            (field.id, (names.get(&field.id).or(earlier).unwrap_or(&field.name).clone(), type_of(field)))
        };
        let rule = Self { named: ids.filter_map(|id| schema.field(*id)).map(pin).collect(), ..rule.clone() };
        rule.schema_for(schema).map(|_| rule)
    }

    /// A condition that stays is read again only if one of its columns has changed.
    fn set_filter(&mut self, new: Option<&str>, schema: &Schema) -> Result<()> {
        let holds = self.predicate()?.columns().iter().all(|id| self.check_column(*id, schema).is_ok());
        let old = self.filter.as_ref().map(|(text, _)| text.clone()).filter(|_| !holds);
        if let Some(text) = new.map(str::to_owned).or(old) {
            let predicate = Predicate::parse(&text, schema).map_err(|cause| unfit!("{cause}"))?;
            let selects_all = predicate.columns().is_empty() && predicate.matches(|_| None);
            self.filter = (!selects_all).then(|| (text, bare(&schema.select(&predicate.columns()))));
        }
        Ok(())
    }

    fn hide(&mut self, field: &Field) {
        for id in leaves(field) {
            self.shown.remove(&id);
        }
        self.masks.remove(&field.id);
        self.hidden.insert(field.id);
    }

    /// The fields inside it that were hidden or masked by their own names stay so.
    fn show(&mut self, field: &Field) {
        self.masks.remove(&field.id);
        self.hidden.remove(&field.id);
        let mut pending = vec![field];
        while let Some(field) = pending.pop() {
            let children = field.field_type.children();
            self.shown.extend(children.is_empty().then_some(field.id));
            pending.extend(children.iter().filter(|child| !self.hidden.contains(&child.id)));
        }
    }

    /// Whether both give the same rows and columns.
    pub fn means_the_same(&self, other: &Self) -> bool {
        (&self.filter, &self.shown, &self.masks) == (&other.filter, &other.shown, &other.masks)
    }

    pub fn hashes(&self) -> bool {
        self.masks.values().any(|mask| *mask == Mask::Hash)
    }

    /// The rule in the words that made it.
    pub fn describe(&self) -> Amendment {
        let name = |id| Some(self.named.get(id)?.0.clone());
        Amendment {
            filter: self.filter.as_ref().map(|(text, _)| text.clone()),
            hide: self.hidden.iter().filter_map(name).collect(),
            mask: self.masks.iter().filter_map(|(id, mask)| Some((name(id)?, *mask))).collect(),
            show: Vec::new(),
        }
    }

    /// The mirror's schema while the source has this one. Fails if a column of the rule was dropped or retyped.
    pub fn schema_for(&self, source: &Schema) -> Result<Schema> {
        self.named.keys().try_for_each(|id| self.check_column(*id, source))?;
        let schema = self.columns_read(source).edited(|field| {
            // A default is a value too.
            (field.initial_default, field.write_default) = (None, None);
            if let Some(mask) = self.mask(field.id) {
                field.doc = None;
                if mask == Mask::Hash {
                    field.field_type = Type::Primitive(PrimitiveType::String);
                }
            }
            true
        });
        (!schema.fields.is_empty()).then_some(schema).ok_or_else(|| unfit!("The rule leaves no column"))
    }

    fn check_column(&self, id: i32, source: &Schema) -> Result<()> {
        let Some((name, kind)) = self.named.get(&id) else { return Ok(()) };
        let fate = match source.field(id).map(type_of) {
            Some(now) if now == *kind => return Ok(()),
            Some(now) => format!("has changed from {kind} to {now}"),
            None => "was dropped".into(),
        };
        Err(unfit!("The column {name} of the rule {fate}: run `floeberg table mirror` again to go on"))
    }

    /// The columns of the source that the mirror's are made from.
    pub(super) fn columns_read(&self, source: &Schema) -> Schema {
        source.select(&self.shown).edited(|field| {
            field.required = false;
            true
        })
    }

    pub(super) fn mask(&self, id: i32) -> Option<Mask> {
        self.masks.get(&id).copied()
    }

    pub(super) fn predicate(&self) -> Result<Predicate> {
        let parse =
            |(text, schema): &(String, Schema)| Predicate::parse(text, schema).map_err(|it| unfit!("{it}"));
        self.filter.as_ref().map_or(Ok(Predicate::all([])), parse)
    }
}

/// The columns with nothing but their ids, names and types.
fn bare(schema: &Schema) -> Schema {
    schema.edited(|field| {
        (field.required, field.doc, field.initial_default, field.write_default) = (false, None, None, None);
        true
    })
}

fn check_mask(schema: &Schema, field: &Field, mask: Mask) -> Result<()> {
    let is_key =
        schema.all_fields().any(|it| matches!(&it.field_type, Type::Map(map) if map.key().id == field.id));
    let is_plain = field.field_type.as_primitive().is_some_and(|kind| *kind != PrimitiveType::Unknown);
    match mask {
        Mask::Null if is_key => {
            Err(unfit!("The keys of a map cannot be null: mask the map, or hash its keys"))
        }
        Mask::Hash if !is_plain => {
            Err(unfit!("Only single values are hashed, and {} is a {}", field.name, type_of(field)))
        }
        _ => Ok(()),
    }
}

fn type_of(field: &Field) -> String {
    match &field.field_type {
        Type::Primitive(kind) => kind.to_string(),
        Type::Variant => "variant".into(),
        Type::Struct(_) => "struct".into(),
        Type::List(_) => "list".into(),
        Type::Map(_) => "map".into(),
    }
}

fn leaves(field: &Field) -> Vec<i32> {
    match field.field_type.children() {
        [] => vec![field.id],
        children => children.iter().flat_map(leaves).collect(),
    }
}
