//! Forms as they are shown. One that was refused says why, and has what was typed.

use std::sync::atomic::Ordering;

use catalog::Error;
use catalog::access::Seen;
use maud::{Markup, html};
use uuid::Uuid;

use super::{Visit, widgets};

/// One form of a page.
pub(super) struct Fields<'a> {
    visit: &'a Visit,
    id: String,
}

impl Visit {
    /// The form that `id` tells from the page's others.
    pub(super) fn fields(&self, id: impl Into<String>) -> Fields<'_> {
        Fields { visit: self, id: id.into() }
    }

    /// A form that is only a button.
    pub(super) fn lone_button(&self, text: &str, action: &str, given: &[(&str, &str)]) -> Markup {
        let fields = html! { @for (name, value) in given { (hidden(name, value)) } (button(text, action)) };
        self.fields(format!("{action} {given:?}")).form("inline", fields)
    }
}

impl Fields<'_> {
    pub fn refusal(&self) -> Option<&Error> {
        self.visit.refusal.get().filter(|_| self.visit.form.get("form") == Some(&self.id))
    }

    /// What was typed, if this form was refused, or else `usual`.
    pub fn value<'b>(&'b self, name: &str, usual: &'b str) -> &'b str {
        self.refusal().map_or(usual, |_| self.visit.form.get(name).unwrap_or_default())
    }

    pub fn form(&self, class: &str, content: Markup) -> Markup {
        self.form_as(class, None, content)
    }

    pub fn form_as(&self, class: &str, encoding: Option<&str>, content: Markup) -> Markup {
        let refusal = self.refusal().inspect(|_| self.visit.has_shown_refusal.store(true, Ordering::Relaxed));
        html! {
            form class=(class) method="post" enctype=[encoding] {
                (stamp(&self.visit.form_token)) (hidden("form", &self.id))
                @if let Some(error) = refusal { p.problem role="alert" tabindex="-1" autofocus { (error) } }
                (content)
            }
        }
    }

    pub fn text(&self, label: &str, name: &str, usual: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.value(name, usual)) required spellcheck="false" autocapitalize="none"; } }
    }

    /// `hint` says what leaving it empty means.
    pub fn optional(&self, label: &str, name: &str, usual: &str, hint: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.value(name, usual)) placeholder=(hint) spellcheck="false" autocapitalize="none"; } }
    }

    pub fn checkbox(&self, label: &str, name: &str, usual: bool) -> Markup {
        let is_checked = !self.value(name, if usual { "on" } else { "" }).is_empty();
        html! { label.check { input type="checkbox" name=(name) checked[is_checked]; (label) } }
    }

    /// `options` has the value and the text of each.
    pub fn options(&self, name: &str, usual: &str, options: &[(impl AsRef<str>, impl AsRef<str>)]) -> Markup {
        let chosen = self.value(name, usual);
        html! { @for (value, text) in options { option value=(value.as_ref()) selected[value.as_ref() == chosen] { (text.as_ref()) } } }
    }

    pub fn select(&self, label: &str, name: &str, options: &[(impl AsRef<str>, impl AsRef<str>)]) -> Markup {
        html! { label { (label) select name=(name) aria-label=(label) { (self.options(name, "", options)) } } }
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self.refusal(), Some(Error::Conflict(_)))
    }

    /// Notes the version that the edit begins from. Only once a person is told of another's edit, that is the newer one.
    pub fn seen(&self, current: Option<&str>) -> Markup {
        let digest = Seen::digest(current);
        hidden("seen", if self.is_conflict() { &digest } else { self.value("seen", &digest) })
    }

    /// After a conflict, what the other has saved.
    pub fn theirs(&self, current: impl maud::Render) -> Markup {
        html! { @if self.is_conflict() { div.notice { p { "It now stands as follows. Saving again replaces that." } (current) } } }
    }

    pub fn policy_editor(&self, usual: &str) -> Markup {
        let outline = r#"{"Version": "2012-10-17", "Statement": [...]}"#;
        html! { label { "Policy document"
            textarea name="document" rows="16" spellcheck="false" placeholder=(outline) aria-label="Policy document" { (self.value("document", usual)) }
        } }
    }
}

/// The version that a posted edit began from.
pub(super) fn seen(visit: &Visit) -> Seen {
    Seen(visit.form.get("seen").map(Into::into))
}

/// What shows that a form is this session's, and tells it from one that is sent again.
pub(super) fn stamp(form_token: &str) -> Markup {
    html! { (hidden("token", form_token)) (hidden("once", &Uuid::new_v4().simple().to_string())) }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub(super) fn button(text: &str, action: &str) -> Markup {
    let destroys =
        ["delete", "drop", "purge", "remove", "revoke"].iter().any(|verb| action.starts_with(verb));
    html! { button.danger[destroys] name="action" value=(action) { (text) } }
}

pub(super) fn primary(text: &str, action: &str) -> Markup {
    html! { button.primary name="action" value=(action) { (text) } }
}

/// What a person typed into a form that cannot be shown again, so that it is not lost.
pub(super) fn typed<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> Markup {
    let ours = ["token", "once", "form", "action", "seen", "agreed", "id"];
    let typed = Vec::from_iter(fields.filter(|(name, value)| !ours.contains(name) && !value.is_empty()));
    html! { @if !typed.is_empty() {
        (widgets::section("What you typed", html! { @for (name, value) in typed { p.hint { (name) } (widgets::snippet(value)) } }))
    } }
}
