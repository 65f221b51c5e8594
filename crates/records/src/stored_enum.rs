//! Enums as columns.

/// Declares an enum that is stored as text.
#[macro_export]
macro_rules! stored_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl store::Param for $name {
            fn value(&self) -> store::Value<'_> {
                store::Value::Text(self.as_str())
            }
        }

        impl store::Column for $name {
            fn from_cell(cell: store::Cell) -> Option<Self> {
                match <String as store::Column>::from_cell(cell)?.as_str() { $($text => Some(Self::$variant),)* _ => None }
            }
        }
    };
}
