use metadata::Schema;
use serde_json::{Value, json};

use super::{Amendment, Rule};

fn field(id: i32, name: &str, kind: Value) -> Value {
    json!({"id": id, "name": name, "required": true, "type": kind})
}

fn schema(email: Option<&str>, address: &[(i32, &str)]) -> Schema {
    let members = Vec::from_iter(address.iter().map(|(id, name)| field(*id, name, "string".into())));
    let mut fields =
        vec![field(1, "id", "int".into()), field(3, "address", json!({"type": "struct", "fields": members}))];
    fields.extend(email.map(|kind| field(2, "email", kind.into())));
    serde_json::from_str(&json!({"type": "struct", "fields": fields}).to_string()).unwrap()
}

fn amended(old: Option<&Rule>, amendment: Value, schema: &Schema) -> Result<Rule, String> {
    let amendment: Amendment = serde_json::from_value(amendment).unwrap();
    let rule = Rule::amended(old, &amendment, schema).map_err(|it| it.to_string())?;
    Ok(serde_json::from_str(&serde_json::to_string(&rule).unwrap()).unwrap())
}

fn names(rule: &Rule, source: &Schema) -> Vec<String> {
    rule.schema_for(source).unwrap().all_fields().map(|it| it.name.clone()).collect()
}

#[test]
fn a_new_field_stays_out_until_it_is_shown() {
    let words = json!({"where": "id > 1", "hide": ["address.street"], "mask": {"email": "hash"}});
    let rule = amended(None, words.clone(), &schema(Some("string"), &[(4, "street"), (5, "city")])).unwrap();
    let later = schema(Some("string"), &[(4, "street"), (5, "town"), (6, "door")]);
    assert_eq!(names(&rule, &later), ["id", "address", "town", "email"]);
    assert!(amended(Some(&rule), words, &later).unwrap().means_the_same(&rule));
    let wider = amended(Some(&rule), json!({"show": ["address"]}), &later).unwrap();
    assert_eq!(names(&wider, &later), ["id", "address", "town", "door", "email"]);
    assert_eq!(wider.describe(), rule.describe());
}

#[test]
fn a_masked_column_that_is_dropped_and_comes_back_is_not_shown() {
    let (whole, less) = (schema(Some("int"), &[(4, "street")]), schema(None, &[(4, "street")]));
    let rule = amended(None, json!({"mask": {"email": "null"}}), &whole).unwrap();
    assert!(rule.schema_for(&less).unwrap_err().to_string().contains("email of the rule was dropped"));
    let wider = schema(Some("long"), &[(4, "street")]);
    assert!(rule.schema_for(&wider).unwrap_err().to_string().contains("from int to long"));
    assert_eq!(names(&amended(Some(&rule), json!({}), &less).unwrap(), &whole), ["id", "address", "street"]);
}

#[test]
fn a_rule_that_cannot_be_meant_is_refused() {
    for (words, cause) in [
        (json!({"show": ["id"]}), "only for a restricted mirror that exists"),
        (json!({"hide": ["mail"]}), "no column \"mail\""),
        (json!({"hide": ["id"], "mask": {"ID": "null"}}), "named twice"),
        (json!({"mask": {"address": "hash"}}), "is a struct"),
        (json!({"hide": ["id", "address"]}), "leaves no column"),
    ] {
        let refusal = amended(None, words, &schema(None, &[(4, "street")])).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
