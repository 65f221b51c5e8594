//! A JSON array whose elements pass from one document to the next as text.
//!
//! An element knows its text by position, not by a reference to the buffer. Writing copies runs of neighbours
//! in one piece and moves the positions to the new document, so that the old one can be freed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::Result;
use crate::json::{Decode, Json};

#[derive(Debug, Clone)]
enum Text {
    /// A part of the document that the list was last read from or written to.
    Stored(Range<usize>),
    Fresh(Arc<str>),
}

/// What is known of an element, and all of its text.
#[derive(Debug, Clone)]
pub(crate) struct Item<T> {
    pub value: T,
    text: Text,
}

impl<T> Item<T> {
    pub fn new(value: T) -> Result<Self>
    where
        T: Serialize,
    {
        let text = Text::Fresh(serde_json::to_string(&value)?.into());
        Ok(Self { value, text })
    }

    /// An element of which `value` holds only a part.
    pub fn summarised(value: T, whole: &impl Serialize) -> Result<Self> {
        Ok(Self { value, text: Text::Fresh(serde_json::to_string(whole)?.into()) })
    }

    /// `document` is the one that the list was last read from or written to.
    pub fn text<'a>(&'a self, document: &'a [u8]) -> &'a [u8] {
        match &self.text {
            Text::Stored(span) => &document[span.clone()],
            Text::Fresh(text) => text.as_bytes(),
        }
    }

    fn text_len(&self) -> usize {
        match &self.text {
            Text::Stored(span) => span.len(),
            Text::Fresh(text) => text.len(),
        }
    }
}

/// A document that is being written, and takes the place of `source`.
pub(crate) struct Output<'a> {
    pub source: &'a [u8],
    pub bytes: Vec<u8>,
    /// Parts of `bytes`, each with where it starts in `source`.
    pub copied: Vec<(Range<usize>, usize)>,
}

impl Output<'_> {
    fn copy(&mut self, run: Range<usize>) {
        if !run.is_empty() {
            self.copied.push((self.bytes.len()..self.bytes.len() + run.len(), run.start));
            self.bytes.extend_from_slice(&self.source[run]);
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct List<T>(pub Vec<Item<T>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for List<T> {
    fn decode(json: Json<'a>) -> Result<Self> {
        let mut items = Vec::new();
        json.for_each(|json| {
            items.push(Item { value: json.read()?, text: Text::Stored(json.span()) });
            Ok(())
        })?;
        items.shrink_to_fit();
        Ok(Self(items))
    }
}

impl<T> List<T> {
    pub fn values(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.0.iter().map(|item| &item.value)
    }

    pub fn last(&self) -> Option<&T> {
        self.values().next_back()
    }

    pub fn push(&mut self, item: Item<T>) {
        // Lists are copied at their exact size, and doubling one would be wasted.
        if self.0.len() == self.0.capacity() {
            self.0.reserve_exact(1 + self.0.len() / 16);
        }
        self.0.push(item);
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|item| keep(&item.value));
    }

    /// Gives each element its own text, so that the list can be written to the successor of another `document`.
    pub fn detach(&mut self, document: &[u8]) {
        for item in &mut self.0 {
            item.text = Text::Fresh(String::from_utf8_lossy(item.text(document)).into());
        }
    }

    /// An upper bound on the length of the array.
    pub fn text_len(&self) -> usize {
        self.0.iter().map(|item| item.text_len() + 1).sum::<usize>() + 2
    }

    pub fn heap_size(&self) -> usize {
        self.0.capacity() * size_of::<Item<T>>()
    }

    /// Adds a member to the open object in `out`, which becomes the list's document.
    pub fn write(&mut self, name: &str, out: &mut Output) {
        for part in [",\"", name, "\":["] {
            out.bytes.extend_from_slice(part.as_bytes());
        }
        // The neighbours in the source that are still to be copied.
        let mut run = 0..0;
        for (index, item) in self.0.iter_mut().enumerate() {
            let length = item.text_len();
            match &item.text {
                Text::Stored(span) if !run.is_empty() && span.start == run.end + 1 => run.end = span.end,
                text => {
                    out.copy(std::mem::take(&mut run));
                    if index > 0 {
                        out.bytes.push(b',');
                    }
                    match text {
                        Text::Stored(span) => run = span.clone(),
                        Text::Fresh(text) => out.bytes.extend_from_slice(text.as_bytes()),
                    }
                }
            }
            let end = out.bytes.len() + run.len();
            item.text = Text::Stored(end - length..end);
        }
        out.copy(run);
        out.bytes.push(b']');
    }

    /// Where the elements lie in the list's document.
    pub fn span(&self) -> Option<Range<usize>> {
        match (&self.0.first()?.text, &self.0.last()?.text) {
            (Text::Stored(first), Text::Stored(last)) => Some(first.start..last.end),
            _ => None,
        }
    }
}

enum Edit<T> {
    Put(Item<T>),
    PutIfAbsent(Item<T>),
    Remove,
}

/// Changes to a list whose elements have keys. They are applied together, in one pass over the list.
pub(crate) struct Edits<K, T> {
    by_key: BTreeMap<K, Edit<T>>,
    undone: bool,
}

impl<K, T> Default for Edits<K, T> {
    fn default() -> Self {
        Self { by_key: BTreeMap::new(), undone: false }
    }
}

impl<K: Ord, T> Edits<K, T> {
    pub fn put(&mut self, key: K, item: Item<T>) {
        self.by_key.insert(key, Edit::Put(item));
    }

    pub fn put_if_absent(&mut self, key: K, item: Item<T>) {
        match self.by_key.get(&key) {
            None => drop(self.by_key.insert(key, Edit::PutIfAbsent(item))),
            Some(Edit::Remove) => self.put(key, item),
            Some(Edit::Put(_) | Edit::PutIfAbsent(_)) => {}
        }
    }

    pub fn remove(&mut self, key: K) {
        self.undone |=
            matches!(self.by_key.insert(key, Edit::Remove), Some(Edit::Put(_) | Edit::PutIfAbsent(_)));
    }

    /// Returns whether any edit had an effect, even one that a later edit undid.
    pub fn apply(mut self, list: &mut List<T>, key: impl Fn(&T) -> &K) -> bool {
        let before = list.0.len();
        list.retain(|value| match self.by_key.get(key(value)) {
            None => true,
            Some(Edit::PutIfAbsent(_)) => self.by_key.remove(key(value)).is_some(),
            Some(Edit::Put(_) | Edit::Remove) => false,
        });
        let kept = list.0.len();
        for edit in self.by_key.into_values() {
            if let Edit::Put(item) | Edit::PutIfAbsent(item) = edit {
                list.push(item);
            }
        }
        self.undone || kept < before || kept < list.0.len()
    }
}
