//! One description of an Avro record gives both its schema and its bytes, so the two cannot differ.

use manifest::ByColumn;
use manifest::avro::{put_bytes, put_long};
use serde_json::{Value as Json, json};

/// A field's id and name.
pub(super) type Name<'a> = (i32, &'a str);

/// A record being described.
#[derive(Default)]
pub(super) struct Record {
    pub bytes: Vec<u8>,
    /// Collected only while a schema is wanted.
    fields: Option<Vec<Json>>,
}

/// A value of a primitive Avro type.
pub(super) trait Datum {
    const TYPE: &str;
    fn put(&self, out: &mut Vec<u8>);
}

macro_rules! datum {
    ($($kind:ty = $name:literal, |$it:ident, $out:ident| $put:expr;)*) => {$(
        impl Datum for $kind {
            const TYPE: &str = $name;
            fn put(&self, $out: &mut Vec<u8>) {
                let $it = self;
                $put
            }
        }
    )*};
}

datum! {
    bool = "boolean", |it, out| out.push(u8::from(*it));
    i32 = "int", |it, out| put_long(out, i64::from(*it));
    i64 = "long", |it, out| put_long(out, *it);
    String = "string", |it, out| put_bytes(out, it.as_bytes());
    Vec<u8> = "bytes", |it, out| put_bytes(out, it);
}

impl Record {
    /// The schema of the records that `describe` writes.
    pub fn schema(name: &str, describe: impl FnOnce(&mut Self)) -> Json {
        let mut record = Self { bytes: Vec::new(), fields: Some(Vec::new()) };
        describe(&mut record);
        json!({"type": "record", "name": name, "fields": record.fields})
    }

    pub fn required<T: Datum>(&mut self, (id, name): Name, value: &T) {
        self.declare(|| json!({"name": name, "type": T::TYPE, "field-id": id}));
        value.put(&mut self.bytes);
    }

    pub fn optional<T: Datum>(&mut self, name: Name, value: Option<&T>) {
        self.nullable(name, || T::TYPE.into(), value, |record, value| value.put(&mut record.bytes));
    }

    /// An optional field of any type. `put` must declare no field.
    pub fn nullable<T>(
        &mut self,
        (id, name): Name,
        kind: impl FnOnce() -> Json,
        value: Option<T>,
        put: impl FnOnce(&mut Self, T),
    ) {
        self.declare(|| json!({"name": name, "type": ["null", kind()], "default": null, "field-id": id}));
        put_long(&mut self.bytes, value.is_some().into());
        if let Some(value) = value {
            put(self, value);
        }
    }

    pub fn nested(&mut self, (id, name): Name, describe: impl Fn(&mut Self)) {
        let fields = self.fields.take();
        describe(self);
        self.fields = fields;
        self.declare(
            || json!({"name": name, "type": Self::schema(&format!("r{id}"), describe), "field-id": id}),
        );
    }

    pub fn list<T: Datum>(&mut self, name: Name, element: i32, items: Option<&[T]>) {
        let kind = || json!({"type": "array", "items": T::TYPE, "element-id": element});
        self.nullable(name, kind, items, |record, items| {
            record.items(items, |record, item| item.put(&mut record.bytes))
        });
    }

    /// A list of records, each written by `describe`.
    pub fn records<T: Default>(
        &mut self,
        name: Name,
        element: i32,
        items: Option<&[T]>,
        describe: fn(&mut Self, &T),
    ) {
        let item = || Self::schema(&format!("r{element}"), |record| describe(record, &T::default()));
        let kind = || json!({"type": "array", "items": item(), "element-id": element});
        self.nullable(name, kind, items, |record, items| record.items(items, describe));
    }

    /// Avro's own maps take only string keys, so Iceberg writes an array of key-value records.
    pub fn map<T: Datum + Default>(&mut self, name: Name, (key, value): (i32, i32), pairs: &ByColumn<T>) {
        let describe = |record: &mut Self, pair: &(i32, T)| {
            record.required((key, "key"), &pair.0);
            record.required((value, "value"), &pair.1);
        };
        let item =
            || Self::schema(&format!("k{key}_v{value}"), |record| describe(record, &Default::default()));
        let kind = || json!({"type": "array", "items": item(), "logicalType": "map"});
        let pairs = Some(pairs.as_slice()).filter(|pairs| !pairs.is_empty());
        self.nullable(name, kind, pairs, |record, pairs| record.items(pairs, describe));
    }

    fn items<T>(&mut self, items: &[T], each: impl Fn(&mut Self, &T)) {
        let fields = self.fields.take();
        if !items.is_empty() {
            put_long(&mut self.bytes, items.len() as i64);
            items.iter().for_each(|item| each(self, item));
        }
        put_long(&mut self.bytes, 0);
        self.fields = fields;
    }

    fn declare(&mut self, field: impl FnOnce() -> Json) {
        if let Some(fields) = &mut self.fields {
            fields.push(field());
        }
    }
}
