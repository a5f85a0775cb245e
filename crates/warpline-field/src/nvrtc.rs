//! The kernel, compiled without a GPU.

use crate::arithmetic::{Pass, TargetForm};
use crate::{Field, Fp, bls12_377, bls12_381, bn254, bw6_761};

fn compiles<F: Field>() {
    for target in [TargetForm::Montgomery, TargetForm::Canonical] {
        for capability in [(8, 0), (9, 0)] {
            let cubin = Pass::over::<Fp<F>>(target).kernel().compile(capability);
            assert!(cubin.unwrap_or_else(|error| panic!("{error}")).starts_with(b"\x7fELF"));
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_kernel_compiles_for_every_field() {
    compiles::<bn254::Fr>();
    compiles::<bn254::Fq>();
    compiles::<bls12_377::Fr>();
    compiles::<bls12_377::Fq>();
    compiles::<bls12_381::Fr>();
    compiles::<bls12_381::Fq>();
    compiles::<bw6_761::Fq>();
}
