//! Charts, as SVG that the style sheet colours.

use maud::{Markup, html};

use super::format;
use super::links::Link;

const VIEW_BOX: &str = "0 0 360 170";
/// The edges of the plot within the view box.
const LEFT: f64 = 54.0;
const RIGHT: f64 = 354.0;
const TOP: f64 = 14.0;
const BOTTOM: f64 = 146.0;
const LABEL_LINE: f64 = 163.0;
const DAY_MS: f64 = 86_400_000.0;

/// A value over time, in steps: it holds from one snapshot to the next. `points` are oldest first.
pub(super) fn over_time(title: &str, points: &[(i64, u64)], label: fn(u64) -> String) -> Markup {
    let (Some(&(start, first)), Some(&(end, last))) = (points.first(), points.last()) else {
        return figure(title, html! { p.empty { "The snapshots do not record this." } });
    };
    let (most, span) = (points.iter().map(|(_, value)| *value).max().unwrap_or(0), end as f64 - start as f64);
    // The last value has a stretch of its own, or it would be only an edge.
    let x =
        |at: i64| LEFT + (RIGHT - LEFT) * 0.95 * ((at as f64 - start as f64) / span.max(1.0)).clamp(0.0, 1.0);
    let steps: String =
        points.iter().map(|&(at, value)| format!("H{:.1}V{:.1}", x(at), y(value, most))).collect();
    let line = format!("M{LEFT},{:.1}{steps}H{RIGHT}", y(first, most));
    let pattern = if span < DAY_MS { "%b %-d, %T" } else { "%F" };
    let chart = html! {
        svg viewBox=(VIEW_BOX) role="img" aria-label={ (title) ": from " (label(first)) " to " (label(last)) } {
            (grid(most, label))
            path.area d={ (line) "V" (BOTTOM) "H" (LEFT) "Z" } {}
            path.line d=(line) {}
            text x=(LEFT) y=(LABEL_LINE) { (format::date(start, pattern)) }
            text.end x=(RIGHT) y=(LABEL_LINE) { (format::date(end, pattern)) }
        }
    };
    figure(title, chart)
}

/// A count for each class.
pub(super) fn bars(title: &str, classes: &[(String, u64)]) -> Markup {
    let most = classes.iter().map(|(_, count)| *count).max().unwrap_or(0);
    let width = RIGHT / classes.len() as f64;
    let spoken: Vec<_> = classes.iter().map(|(class, count)| format!("{count} {class}")).collect();
    let chart = html! {
        svg viewBox=(VIEW_BOX) role="img" aria-label={ (title) ": " (spoken.join(", ")) } {
            path.grid d={ "M0," (BOTTOM) "H" (RIGHT) } {}
            @for (index, (class, count)) in classes.iter().enumerate() {
                @let (middle, top) = (((index as f64 + 0.5) * width).round(), y(*count, most).round());
                rect x=(middle - 18.0) y=(top) width="36" height=(BOTTOM - top) rx="2" {}
                @if *count > 0 { text.middle x=(middle) y=(top - 4.0) { (format::rough_count(*count)) } }
                text.middle x=(middle) y=(LABEL_LINE) { (class) }
            }
        }
    };
    figure(title, chart)
}

/// For each thing a bar of bytes, in parts by class.
pub(super) fn stacked<const N: usize>(title: &str, classes: [&str; N], bars: &[(Link, [u64; N])]) -> Markup {
    let most = bars.iter().map(|(_, parts)| parts.iter().sum::<u64>()).max().unwrap_or(0).max(1);
    let percent = |bytes: u64| format!("{:.2}%", 100.0 * bytes as f64 / most as f64);
    let chart = html! {
        div.bars { @for (link, parts) in bars {
            @let spoken = Vec::from_iter(classes.iter().zip(parts).map(|(class, bytes)| format!("{class} {}", format::bytes(*bytes))));
            (link)
            svg role="img" aria-label=(spoken.join(", ")) { @for (at, bytes) in parts.iter().enumerate() {
                rect class={ "part" (at) } x=(percent(parts[..at].iter().sum())) width=(percent(*bytes)) height="100%" { title { (spoken[at]) } }
            } }
            span.number { (format::bytes(parts.iter().sum())) }
        } }
        p.legend { @for (at, class) in classes.iter().enumerate() { span class={ "part" (at) } { (class) } } }
    };
    figure(title, chart)
}

pub(super) fn figure(title: &str, content: Markup) -> Markup {
    html! { figure.card { figcaption { (title) } (content) } }
}

fn grid(most: u64, label: fn(u64) -> String) -> Markup {
    html! { @for value in [0, most / 2, most] {
        @let height = y(value, most).round();
        path.grid d={ "M" (LEFT) "," (height) "H" (RIGHT) } {}
        text.end x=(LEFT - 6.0) y=(height + 3.0) { (label(value)) }
    } }
}

fn y(value: u64, most: u64) -> f64 {
    BOTTOM - (BOTTOM - TOP) * value as f64 / most.max(1) as f64
}
