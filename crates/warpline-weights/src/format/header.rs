//! A file's header, streamed into the catalog.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::json::{Skipped, Text, set_once};
use crate::catalog::{Catalog, Entry};
use crate::error::PathlessError;
use crate::{Cause, Dtype};

type Metadata = Option<BTreeMap<String, String>>;

pub const METADATA: &str = "__metadata__";
/// As many as NumPy allows. An axis takes four times the memory of its text.
pub const MAX_AXES: usize = 64;

/// Appends the tensors in the header's order, with its offsets. Each is validated on its own.
pub fn parse(header: &[u8], catalog: &mut Catalog) -> Result<Metadata, PathlessError> {
    let text = str::from_utf8(header).map_err(Cause::HeaderEncoding)?;
    // Reserved memory that stays untouched costs nothing, while growing would touch each page
    // twice.
    let tensors = text.len() / 64;
    catalog.entries.reserve(tensors);
    catalog.shapes.reserve(2 * tensors);
    catalog.names.reserve(text.len() / 2);

    let mut json = serde_json::Deserializer::from_str(text);
    let mut header = Header { catalog, failed_in: None, invalid: None };
    let metadata = json.deserialize_map(&mut header).and_then(|found| json.end().map(|()| found));
    metadata.map_err(|error| {
        PathlessError::from(header.invalid.unwrap_or_else(|| Cause::Header(error.to_string())))
            .or_tensor(header.failed_in.as_deref())
    })
}

/// The last two fields carry what serde's errors cannot.
struct Header<'a> {
    catalog: &'a mut Catalog,
    failed_in: Option<String>,
    invalid: Option<Cause>,
}

impl<'de> Visitor<'de> for &mut Header<'_> {
    type Value = Metadata;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Metadata, A::Error> {
        let mut metadata = None;
        while let Some(Text(name)) = map.next_key()? {
            if name == METADATA {
                let value = map.next_value::<Metadata>();
                let value = value.map_err(|why| de::Error::custom(format!("{METADATA}: {why}")))?;
                set_once(&mut metadata, value, METADATA)?;
            } else {
                self.add(&name, &mut map).inspect_err(|_| self.failed_in = Some(name.into()))?;
            }
        }
        Ok(metadata.flatten())
    }
}

impl Header<'_> {
    fn add<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        let Catalog { entries, names, shapes, .. } = &mut *self.catalog;
        let (first_letter, first_axis) = (names.len(), shapes.len());
        let (dtype, offsets) = map.next_value_seed(Fields(shapes))?;
        let (dtype, bytes) = validate(&dtype, &shapes[first_axis..], offsets).map_err(|cause| {
            self.invalid = Some(cause);
            de::Error::custom("")
        })?;
        names.push_str(name);
        let name = first_letter as u32..names.len() as u32;
        let shape = first_axis as u32..shapes.len() as u32;
        entries.push(Entry { offset: offsets[0], bytes, name, shape, dtype, gather: None });
        Ok(())
    }
}

/// The type and the size of a tensor whose fields agree.
fn validate(dtype: &str, shape: &[usize], [start, end]: [u64; 2]) -> Result<(Dtype, usize), Cause> {
    let dtype = Dtype::named(dtype).ok_or_else(|| Cause::UnknownDtype(dtype.into()))?;
    let bytes = dtype.bytes_of(shape)?;
    let expected = bytes as u64;
    match end.checked_sub(start) {
        None => Err(Cause::Backwards { start, end }),
        Some(found) if found == expected => Ok((dtype, bytes)),
        Some(found) => Err(Cause::Size { dtype, shape: shape.into(), expected, found }),
    }
}

/// Gives a tensor's dtype and offsets, and appends its shape.
struct Fields<'a>(&'a mut Vec<usize>);

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Field {
    Dtype,
    Shape,
    DataOffsets,
    #[serde(other)]
    Other,
}

impl<'de> DeserializeSeed<'de> for Fields<'_> {
    type Value = (Cow<'de, str>, [u64; 2]);

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = (Cow<'de, str>, [u64; 2]);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with dtype, shape and data_offsets")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut dtype, mut shape, mut offsets) = (None, None, None);
        while let Some(field) = map.next_key()? {
            match field {
                Field::Dtype => set_once(&mut dtype, map.next_value::<Text>()?.0, "dtype")?,
                Field::Shape => set_once(&mut shape, map.next_value_seed(Axes(self.0))?, "shape")?,
                Field::DataOffsets => set_once(&mut offsets, map.next_value()?, "data_offsets")?,
                Field::Other => _ = map.next_value::<Skipped>()?,
            }
        }
        let missing = <A::Error as de::Error>::missing_field;
        shape.ok_or_else(|| missing("shape"))?;
        Ok((
            dtype.ok_or_else(|| missing("dtype"))?,
            offsets.ok_or_else(|| missing("data_offsets"))?,
        ))
    }
}

/// Appends a shape.
struct Axes<'a>(&'a mut Vec<usize>);

impl<'de> DeserializeSeed<'de> for Axes<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Axes<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shape, as a list of sizes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let first = self.0.len();
        while let Some(len) = list.next_element()? {
            if self.0.len() - first == MAX_AXES {
                return Err(de::Error::custom(format!("a shape has more than {MAX_AXES} axes")));
            }
            self.0.push(len);
        }
        Ok(())
    }
}
