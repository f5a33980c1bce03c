//! `#[derive(Element)]`: lists a struct's fields and makes its traced twin.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Result, parse_quote};

use crate::syntax::support;

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new(
            input.ident.span(),
            "only a struct can be an element: store an enum as its number",
        ));
    };
    let packed = |attribute: &&syn::Attribute| {
        attribute.path().is_ident("repr") && quote!(#attribute).to_string().contains("packed")
    };
    if let Some(attribute) = input.attrs.iter().find(packed) {
        return Err(Error::new_spanned(
            attribute,
            "a GPU cannot read the misaligned fields of a packed struct",
        ));
    }

    let support = support(Span::call_site());
    input
        .generics
        .type_params_mut()
        .for_each(|parameter| parameter.bounds.push(parse_quote!(#support::Element)));
    let (declared, types) =
        (input.generics.clone(), data.fields.iter().map(|field| &field.ty).collect::<Vec<_>>());
    // These bounds keep a field that is no element from failing in every item below, and the `for`
    // defers them. On a struct that points to itself they would be circular.
    for of in types.iter().filter(|of| !quote!(#of).to_string().contains("DevicePtr")) {
        input
            .generics
            .make_where_clause()
            .predicates
            .push(parse_quote!(for<'__deferred> #of: #support::Element));
    }
    let declared_bounds = &declared.where_clause;
    let checks =
        types.iter().map(|of| quote_spanned!(of.span()=> #support::operator::require_element::<#of>();));
    let (name, visibility, generics) = (&input.ident, &input.vis, &input.generics);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let twin = format_ident!("{name}Traced");
    let members: Vec<_> = data.fields.members().collect();

    let twin_fields = data.fields.iter().map(|field| {
        let (visibility, name, colon, of) = (&field.vis, &field.ident, &field.colon_token, &field.ty);
        quote_spanned!(of.span()=> #visibility #name #colon #support::Dev<#of>)
    });
    let twin_body = match data.fields {
        Fields::Named(_) => quote!(#bounds { #(#twin_fields),* }),
        Fields::Unnamed(_) | Fields::Unit => quote!((#(#twin_fields),*) #bounds;),
    };

    // Users reach the twin as `Dev<Name>`, so it needs no name in their module.
    Ok(quote! {
        #[allow(unused_variables, dead_code, private_bounds, missing_docs, clippy::all, clippy::pedantic, clippy::undocumented_unsafe_blocks)]
        const _: () = {
            fn fields_are_elements #parameters () #declared_bounds {
                #(#checks)*
            }

            #[derive(Clone, Copy)]
            #visibility struct #twin #generics #twin_body

            // Sound because every field is an element, listed here and visited below in the same order.
            unsafe impl #parameters #support::Element for #name #arguments #bounds {
                type Traced = #twin #arguments;

                const SCALAR_BYTES: usize = 0 #(+ <#types as #support::Element>::SCALAR_BYTES)*;
                const HAS_FLOATS: bool = false #(| <#types as #support::Element>::HAS_FLOATS)*;

                #[inline]
                fn fields(offset: usize, report: &mut impl FnMut(usize, #support::Kind)) {
                    #(<#types as #support::Element>::fields(offset + ::core::mem::offset_of!(Self, #members), report);)*
                }

                fn constant(self) -> Self::Traced {
                    #twin { #(#members: #support::Element::constant(self.#members)),* }
                }

                #[inline]
                fn equals(self, other: Self) -> bool {
                    true #(& #support::Element::equals(self.#members, other.#members))*
                }
            }

            impl #parameters #support::Traced for #twin #arguments #bounds {
                fn visit(&mut self, visitor: &mut dyn FnMut(&mut #support::Word)) {
                    #(#support::Traced::visit(&mut self.#members, visitor);)*
                }

                fn with_lengths(_: &mut ::core::slice::Iter<usize>) -> ::core::option::Option<Self> {
                    ::core::option::Option::Some(#support::operator::Placeholder::placeholder())
                }

                fn equals(&self, other: &Self) -> #support::Val<bool> {
                    #support::Val::new(true) #(& #support::Traced::equals(&self.#members, &other.#members))*
                }
            }

            impl #parameters #support::stage::Staged for #name #arguments #bounds {
                type Stage = #support::stage::WhileTracing;
            }

            impl #parameters #support::stage::Staged for #twin #arguments #bounds {
                type Stage = #support::stage::InKernel;
            }

            impl #parameters #support::operator::MustNotDeref for #twin #arguments #bounds {}

            impl #parameters #support::operator::Placeholder for #twin #arguments #bounds {
                type Host = #name #arguments;

                fn placeholder() -> Self {
                    #twin { #(#members: #support::operator::Placeholder::placeholder()),* }
                }
            }

            impl #parameters #support::Lift for #twin #arguments #bounds {
                type Lifted = Self;

                fn lift(self) -> Self {
                    self
                }
            }

            impl #parameters #support::Lift for #name #arguments #bounds {
                type Lifted = #twin #arguments;

                fn lift(self) -> Self::Lifted {
                    #support::Element::constant(self)
                }
            }
        };
    })
}
