//! Misuse that must not compile. Each case differs from its corrected version, which runs, by that
//! misuse alone.

macro_rules! refused {
    ($name:ident, $code:literal: $misuse:literal, fixed: $fixed:literal) => {
        #[doc = concat!("```compile_fail,", $code, "\n", program!($misuse), "```")]
        #[doc = concat!("```\n", program!($fixed), "```")]
        mod $name {}
    };
}

macro_rules! program {
    ($line:literal) => {
        concat!(
            "use warpline_field::{Array, DeviceArray, Montgomery, bn254::{G2Affine, Scalar}};
            let rt = warpline::Runtime::builder().devices(warpline::Devices::Cpu).build()?;
            let array = Array::new(&rt, vec![Scalar::from(1)]);
            let device = warpline::device::Device::sim(0);
            let stream = &device.stream()?;
            let direct = DeviceArray::new(device.alloc::<G2Affine>(0)?);\n",
            $line,
            "\nOk::<(), Box<dyn std::error::Error>>(())\n"
        )
    };
}

refused!(tasks_twice_to, "E0271":
    "array.into_montgomery()?.wait()?.into_montgomery()?;",
    fixed: "array.into_montgomery()?.wait()?.into_canonical()?;");
refused!(tasks_twice_from, "E0271":
    "array.into_montgomery()?.wait()?.into_canonical()?.wait()?.into_canonical()?;",
    fixed: "array.into_montgomery()?.wait()?.into_canonical()?.wait()?.into_montgomery()?;");
refused!(tasks_through_a_moved_handle, "E0382":
    "array.into_montgomery()?; array.into_montgomery()?;",
    fixed: "array.into_montgomery()?;");
refused!(tasks_through_a_clone, "E0599":
    "array.clone().into_montgomery()?;",
    fixed: "array.into_montgomery()?;");
refused!(tasks_through_a_plain_handle, "E0271":
    "Array::from_data(array.into_montgomery()?.wait()?.into_data().clone()).into_montgomery()?;",
    fixed: "Array::from_data(array.into_montgomery()?.wait()?.into_data().clone()).into_canonical()?;");
refused!(tasks_through_a_copy, "E0271":
    "Array::new(&rt, array.into_montgomery()?.wait()?.to_vec()?).into_montgomery()?;",
    fixed: "Array::new(&rt, array.into_montgomery()?.wait()?.to_vec()?).into_canonical()?;");
refused!(an_access_in_the_old_form, "E0505":
    "let old = array.read(); array.into_montgomery()?; rt.host(old, |_| ())?;",
    fixed: "let old = array.read(); rt.host(old, |_| ())?; array.into_montgomery()?;");
refused!(direct_twice_to, "E0271":
    "direct.into_montgomery(stream)?.into_montgomery(stream)?;",
    fixed: "direct.into_montgomery(stream)?.into_canonical(stream)?;");
refused!(direct_from_canonical, "E0271":
    "direct.into_canonical(stream)?;",
    fixed: "direct.into_montgomery(stream)?;");
refused!(direct_through_a_moved_handle, "E0382":
    "direct.into_montgomery(stream)?; direct.into_montgomery(stream)?;",
    fixed: "direct.into_montgomery(stream)?;");
refused!(direct_through_a_clone, "E0599":
    "direct.clone().into_montgomery(stream)?;",
    fixed: "direct.into_montgomery(stream)?;");
