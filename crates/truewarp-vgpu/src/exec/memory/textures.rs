//! Texture fetches, whose texels are non-coherent loads, and the addresses of a surface's bytes.

use smallvec::SmallVec;

use super::access;
use crate::alu::Value;
use crate::checks::log::Cause;
use crate::exec::state::WarpContext;
use crate::exec::state::request::Request;
use crate::kernel::{BoundaryMode, Fetch, Flavour, Op, Space, SurfaceAccess, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::stack::Column;
use crate::report::{Abort, Action, Decision, Defect, Violation};
use crate::shadow::definedness::{Shadow, UninitOrigin};
use crate::texture::{Channel, Geometry, Image, Sampler, Tap, Taps, Texture};

/// One channel of a texel, and where its undefined bits came from.
type ChannelValue = (u32, Option<UninitOrigin>);

/// Takes the lanes that name one object. A wrong handle ends the launch.
fn next_object(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    pc: u32,
    left: &mut Lanes,
    geometry: Geometry,
    samples: bool,
) -> Option<(Texture, Lanes)> {
    if *left == 0 {
        return None;
    }
    let (low, high) = (cx.warp.registers.read(op.inputs[0]), cx.warp.registers.read(op.inputs[1]));
    let handle = u64::join(low[lanes::first(*left)], high[lanes::first(*left)]);
    let users = *left & lanes::select(|lane| u64::join(low[lane], high[lane]) == handle);
    *left &= !users;
    let found = cx.run.machine.textures.get(&handle).filter(|it| it.sampler.is_some() == samples).copied();
    let image = found.map(|it| it.image.geometry);
    // To a surface, the faces of a cube are layers.
    let as_layers = image.filter(|it| it.is_cube && !samples).map(|it| Geometry {
        is_cube: false,
        is_layered: true,
        ..it
    });
    let abort = match as_layers.or(image) {
        Some(image) if geometry.suits(image) => return found.zip(Some(users)),
        Some(_) => Abort::Geometry,
        None => Abort::Handle { handle, samples },
    };
    cx.abort(pc, users, abort);
    None
}

fn coordinates(cx: &WarpContext<'_, '_>, op: &Op, lane: usize) -> [u32; 4] {
    [2, 3, 4, 5].map(|input| cx.warp.registers.read(op.inputs[input])[lane])
}

/// No coordinate can leave a texture, so an undefined one only makes the result undefined.
#[inline(never)]
pub(in crate::exec) fn fetch(
    cx: &mut WarpContext<'_, '_>,
    geometry: Geometry,
    fetch: Fetch,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let mut results = [Column::default(); 4];
    let mut left = cx.require_defined(&op.inputs[..2], pc, active, Decision::Address);
    let lost = left & cx.warp.registers.undefined_in(&op.inputs[2..6]);
    for lane in lanes::each(lost) {
        let mut shadows = op.inputs[2..6].iter().map(|&slot| cx.warp.registers.shadow(slot, lane));
        let origin = shadows.find(|it| it.bits != 0).unwrap_or_default().origin.computed();
        results.iter_mut().for_each(|column| column.taint(lane, Shadow::whole(origin)));
    }
    left &= !lost;
    while let Some((Texture { image, sampler: Some(sampler) }, users)) =
        next_object(cx, op, pc, &mut left, geometry, true)
    {
        let taps: [Taps; 32] = std::array::from_fn(|lane| match (coordinates(cx, op, lane), fetch) {
            _ if !lanes::contains(users, lane) => Taps::new(),
            // As on a card, `tex1Dfetch` finds nothing in an array.
            (_, Fetch::Exact) if geometry.axes == 1 && !geometry.is_layered && image.pitch != 0 => {
                Taps::new()
            }
            ([layer, x, y, z], Fetch::Exact) => {
                let address = image.texel_at([x, y, z | layer].map(i64::from));
                address.iter().map(|_| Tap { address, weight: 256 }).collect()
            }
            ([layer, at @ ..], _) => {
                sampler.taps(&image, layer, at.map(f32::from_bits), fetch != Fetch::Sample)
            }
        });
        let texels = read_texels(cx, &image, &sampler, &taps, pc);
        let sampler = Sampler { is_linear: sampler.is_linear && fetch == Fetch::Sample, ..sampler };
        for lane in lanes::each(users).filter(|&lane| !taps[lane].is_empty()) {
            for (output, result) in results.iter_mut().enumerate() {
                let (chosen, channel) = match fetch {
                    Fetch::Gather(channel) => (output..output + 1, channel.into()),
                    _ => (0..taps[lane].len(), output),
                };
                if channel >= image.texel.channels as usize {
                    continue;
                }
                let weighted: SmallVec<[_; 8]> = chosen
                    .clone()
                    .map(|tap| (texels[tap][lane][channel].0, taps[lane][tap].weight))
                    .collect();
                result.values[lane] = sampler.blend(image.texel, &weighted);
                if let Some(origin) = chosen.into_iter().find_map(|tap| texels[tap][lane][channel].1) {
                    let is_converted = sampler.gives_fractions
                        || image.texel.kind == Channel::Float && image.texel.bits < 32;
                    result.taint(
                        lane,
                        Shadow::whole(if sampler.is_linear || is_converted {
                            origin.computed()
                        } else {
                            origin
                        }),
                    );
                }
            }
        }
    }
    op.outputs
        .iter()
        .zip(&results)
        .for_each(|(&output, column)| cx.warp.registers.store_column(output, column, active));
}

/// By tap, lane and channel.
fn read_texels(
    cx: &mut WarpContext<'_, '_>,
    image: &Image,
    sampler: &Sampler,
    taps: &[Taps; 32],
    pc: u32,
) -> Vec<[[ChannelValue; 4]; 32]> {
    let (texel, most) = (image.texel, taps.iter().map(Taps::len).max().unwrap_or(0));
    let border = [0, 1, 2, 3].map(|channel| (sampler.border(texel, channel), None));
    let mut texels = vec![[border; 32]; most];
    for (tap, texels) in texels.iter_mut().enumerate() {
        let address = |lane: usize| taps[lane].get(tap).and_then(|it| it.address);
        let readers = lanes::select(|lane| address(lane).is_some());
        let lane_vectors =
            [0, 1].map(|half| lanes::lane_vector(|lane| address(lane).unwrap_or(0).split()[half]));
        let transfer =
            Transfer { flavour: Flavour::NonCoherent, ..Transfer::plain(Space::Global, texel.bytes() as u8) };
        access::perform(cx, Request::new(pc, transfer, Action::Read, readers, lane_vectors));
        for channel in 0..texel.channels {
            let (column, shift) =
                (&cx.run.staging[(channel * texel.bits / 32) as usize], channel * texel.bits % 32);
            for lane in lanes::each(readers) {
                let Shadow { bits, origin } = column.shadow(lane);
                let origin = (texel.extend(bits >> shift) != 0).then_some(origin);
                texels[lane][channel as usize] = (texel.extend(column.values[lane] >> shift), origin);
            }
        }
    }
    texels
}

/// Gives each lane an address, and whether it has one.
#[inline(never)]
pub(in crate::exec) fn address_surface(
    cx: &mut WarpContext<'_, '_>,
    access: SurfaceAccess,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let SurfaceAccess { geometry, beyond, bytes, stores } = access;
    let (mut results, mut left) =
        ([[0; 32]; 3], cx.require_defined(&op.inputs[..6], pc, active, Decision::Address));
    while let Some((Texture { image, .. }, users)) = next_object(cx, op, pc, &mut left, geometry, false) {
        let extent = [image.extent[0] * image.texel.bytes(), image.extent[1], image.extent[2]];
        let last = [
            (extent[0] / u32::from(bytes)).checked_sub(1).map(|it| it * u32::from(bytes)),
            Some(extent[1] - 1),
            Some(extent[2] - 1),
        ];
        for lane in lanes::each(users) {
            let [layer, x, y, z] = coordinates(cx, op, lane);
            let at = [x as i32, y as i32, z as i32 | layer.min(i32::MAX as u32) as i32];
            let nearest = [0, 1, 2].map(|axis| last[axis].map(|last| at[axis].clamp(0, last as i32)));
            match nearest {
                [Some(x), Some(y), Some(z)] if beyond == BoundaryMode::Clamp || [x, y, z] == at => {
                    [results[0][lane], results[1][lane]] =
                        image.address_of([x, y, z].map(|it| it as u64)).split();
                    results[2][lane] = !0;
                }
                _ if beyond != BoundaryMode::Trap => {}
                _ => {
                    let (launch, site, block, warp) =
                        (cx.run.launch, cx.site(pc), cx.block.coordinates, cx.warp.index);
                    cx.run.machine.log().record(
                        Cause::Access(launch.work(), site, Violation::Outside),
                        1,
                        || {
                            let (by, action) =
                                (launch.thread(block, warp, lane, site), Action::plain(stores));
                            Defect::OutsideSurface { by, action, at, extent }
                        },
                    );
                }
            }
        }
    }
    cx.warp.registers.write_outputs(op, &results, active);
}
