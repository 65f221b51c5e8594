//! The frame around every page, and the headers of every reply.

use axum::response::{Html, IntoResponse, Response};
use catalog::Error;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use maud::{DOCTYPE, Markup, html};

use super::links::{HOME, Link};
use super::{Visit, fields, widgets};
use crate::iceberg::Failure;

/// Tables' files share this origin, but none is served without a signature, or as another type than its own.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                              form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// An entry of the main menu.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Tables,
    Jobs,
    Access,
    Audit,
}

const MENU: [(Section, &str, &str); 4] = [
    (Section::Tables, "Tables", HOME),
    (Section::Jobs, "Jobs", "/console/jobs"),
    (Section::Access, "Access", "/console/access/users"),
    (Section::Audit, "Audit", "/console/audit"),
];

pub(super) struct Page {
    pub status: StatusCode,
    pub section: Section,
    /// The pages above this one, outermost first.
    pub trail: Vec<Link>,
    pub title: String,
    /// What kind of thing the title names.
    pub kind: Option<&'static str>,
    /// Beside the title.
    pub offer: Markup,
    pub notice: Markup,
    pub body: Markup,
    /// Whether it shows work in progress.
    pub reloads: bool,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self {
            status: StatusCode::OK,
            section: Section::Tables,
            trail: Vec::new(),
            title: title.into(),
            kind: None,
            offer: Markup::default(),
            notice: Markup::default(),
            body,
            reloads: false,
        }
    }

    pub(super) fn reply(self, visit: &Visit) -> Response {
        let who = visit.caller.arn();
        let menu = html! {
            nav aria-label="Main" {
                @for (section, text, url) in MENU {
                    a href=(url) aria-current=[(section == self.section).then_some("true")] { (text) }
                }
            }
            form role="search" action="/console/search" {
                input #search type="search" name="q" value=[visit.query.get("q").filter(|_| visit.route() == ["search"])] required
                    aria-label="Search" placeholder="Search tables (press /)";
            }
            form.who method="post" action="/console/sign-out" {
                (fields::stamp(&visit.form_token))
                a href="/console/keys" title=(who) { (super::format::principal(who)) }
                button { "Sign out" }
            }
        };
        self.render(&menu, "")
    }

    pub(super) fn reply_to_stranger(self) -> Response {
        self.render(&Markup::default(), "narrow")
    }

    fn render(self, menu: &Markup, class: &str) -> Response {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Floeberg" }
                    link rel="icon" href="/console/icon.svg";
                    link rel="stylesheet" href="/console/console.css";
                    script src="/console/console.js" defer {}
                }
                body data-reloads[self.reloads] {
                    a.skip href="#content" { "Skip to the content" }
                    header { a.brand href=(HOME) { img src="/console/icon.svg" alt=""; "Floeberg" } (menu) }
                    main #content class=(class) {
                        @if !self.trail.is_empty() {
                            nav.trail aria-label="Breadcrumbs" { @for link in &self.trail { (link) } }
                        }
                        div.title { h1 { (self.title) } @if let Some(kind) = self.kind { span.badge { (kind) } } (self.offer) }
                        (self.notice)
                        (self.body)
                    }
                }
            }
        };
        (self.status, Html(page.into_string())).into_response()
    }
}

pub(super) fn status(error: &Error) -> StatusCode {
    Failure::from(error.clone()).status()
}

/// The page for a request that failed as a whole.
pub(super) fn failure(visit: Option<&Visit>, error: &Error) -> Response {
    let status = status(error);
    crate::failure::log("console", status, error);
    let body = html! { (widgets::problem(error)) p { a href=(HOME) { "Back to the tables" } } };
    let page = Page { status, ..Page::new(status.canonical_reason().unwrap_or("Error"), body) };
    match visit {
        Some(visit) => page.reply(visit),
        None => page.reply_to_stranger(),
    }
}

pub(super) fn guarded(mut response: Response) -> Response {
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // Under `no-referrer`, a browser would not name the origin of our own forms.
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
