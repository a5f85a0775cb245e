//! The types of a tensor's elements, as NumPy, safetensors and DLPack know them.

use dlpk::sys::{DLDataType, DLDataTypeCode as Code};
use warpline_weights::Dtype as Stored;

pub struct Dtype {
    /// As in NumPy, or else in `ml_dtypes` and JAX.
    pub name: &'static str,
    pub dlpack: DLDataType,
    stored: Option<Stored>,
}

const fn dtype(name: &'static str, code: Code, bits: u8, stored: Option<Stored>) -> Dtype {
    Dtype { name, dlpack: DLDataType { code, bits, lanes: 1 }, stored }
}

pub static BYTE: &Dtype = &ALL[0];

static ALL: [Dtype; 23] = [
    dtype("uint8", Code::kDLUInt, 8, Some(Stored::U8)),
    dtype("uint16", Code::kDLUInt, 16, Some(Stored::U16)),
    dtype("uint32", Code::kDLUInt, 32, Some(Stored::U32)),
    dtype("uint64", Code::kDLUInt, 64, Some(Stored::U64)),
    dtype("int8", Code::kDLInt, 8, Some(Stored::I8)),
    dtype("int16", Code::kDLInt, 16, Some(Stored::I16)),
    dtype("int32", Code::kDLInt, 32, Some(Stored::I32)),
    dtype("int64", Code::kDLInt, 64, Some(Stored::I64)),
    dtype("bool", Code::kDLBool, 8, Some(Stored::BOOL)),
    dtype("bfloat16", Code::kDLBfloat, 16, Some(Stored::BF16)),
    dtype("float16", Code::kDLFloat, 16, Some(Stored::F16)),
    dtype("float32", Code::kDLFloat, 32, Some(Stored::F32)),
    dtype("float64", Code::kDLFloat, 64, Some(Stored::F64)),
    dtype("complex64", Code::kDLComplex, 64, Some(Stored::C64)),
    dtype("complex128", Code::kDLComplex, 128, None),
    dtype("float8_e4m3fn", Code::kDLFloat8_e4m3fn, 8, Some(Stored::F8_E4M3)),
    dtype("float8_e4m3fnuz", Code::kDLFloat8_e4m3fnuz, 8, Some(Stored::F8_E4M3FNUZ)),
    dtype("float8_e5m2", Code::kDLFloat8_e5m2, 8, Some(Stored::F8_E5M2)),
    dtype("float8_e5m2fnuz", Code::kDLFloat8_e5m2fnuz, 8, Some(Stored::F8_E5M2FNUZ)),
    dtype("float8_e8m0fnu", Code::kDLFloat8_e8m0fnu, 8, Some(Stored::F8_E8M0)),
    dtype("float6_e2m3fn", Code::kDLFloat6_e2m3fn, 6, Some(Stored::F6_E2M3)),
    dtype("float6_e3m2fn", Code::kDLFloat6_e3m2fn, 6, Some(Stored::F6_E3M2)),
    dtype("float4_e2m1fn", Code::kDLFloat4_e2m1fn, 4, Some(Stored::F4)),
];

impl Dtype {
    pub fn from_stored(stored: Stored) -> &'static Self {
        ALL.iter().find(|each| each.stored == Some(stored)).expect("the table has every type")
    }

    /// The format's type for what NumPy, or else `ml_dtypes`, calls `name`.
    pub fn stored_as(name: &str) -> Option<Stored> {
        ALL.iter().find(|each| each.name == name)?.stored
    }

    /// NumPy pads types of less than a byte, so those have no counterpart.
    pub fn from_numpy(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|each| each.name == name && !each.is_packed())
    }

    pub fn from_dlpack(DLDataType { code, bits, lanes }: DLDataType) -> Option<&'static Self> {
        ALL.iter().find(|each| (each.dlpack.code, each.dlpack.bits, 1) == (code, bits, lanes))
    }

    /// The size of an element that is not packed.
    pub fn bytes(&self) -> usize {
        usize::from(self.dlpack.bits / 8)
    }

    pub fn is_packed(&self) -> bool {
        self.dlpack.bits < 8
    }
}
