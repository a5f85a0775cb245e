//! `#[derive(Portable)]`.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::{Data, DataStruct, DeriveInput, Fields, Member, Result};

use crate::names::{ascii, at, field, hidden, refuse, support};

pub fn expand(item: &DeriveInput) -> Result<TokenStream> {
    let name = &item.ident;
    let fields = match &item.data {
        Data::Struct(DataStruct { fields: Fields::Named(fields), .. })
            if !fields.named.is_empty() =>
        {
            &fields.named
        }
        Data::Struct(_) => return refuse(name, "use this struct", "give it named fields"),
        _ => return refuse(name, "use an enum or a union", "use integer constants"),
    };
    if !item.generics.params.is_empty() {
        return refuse(&item.generics, "use a generic struct", "name the types of its fields");
    }
    let (span, in_cuda) = (at(name), ascii(name));
    let (support, source, bytes) = (support(span), hidden("source"), hidden("bytes"));
    let each = |code: &dyn Fn(&syn::Type, &Member, TokenStream) -> TokenStream| {
        Vec::from_iter(fields.iter().map(|each| {
            let member = Member::Named(each.ident.clone().expect("the fields are named"));
            code(&each.ty, &member, quote_spanned!(span=> ::core::mem::offset_of!(Self, #member)))
        }))
    };
    let declarations = each(&|declared, member, offset| {
        let name = field(member);
        quote_spanned!(at(declared)=> #source.field::<#declared>(#name, #offset))
    });
    let stores = each(&|declared, member, offset| {
        quote_spanned!(at(declared)=> <#declared as ::warpline::kernel::Portable>::store(
            &self.#member, &mut #bytes[#offset..]
        ))
    });
    // A packed struct, which C++ would lay out otherwise, fails here since its fields are borrowed.
    Ok(quote_spanned! {span=>
        #[automatically_derived]
        unsafe impl ::warpline::kernel::Portable for #name {
            fn declare(#source: &mut #support::Source) -> ::std::string::String {
                let fields = ::std::vec![#(#declarations),*];
                #source.structure::<Self>(#in_cuda, fields)
            }

            #[inline]
            fn store(&self, #bytes: &mut [u8]) {
                #(#stores;)*
            }
        }
    })
}
