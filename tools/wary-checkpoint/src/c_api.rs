//! The functions of `include/wary_checkpoint.h`, which documents them.
//!
//! A null region or tracer is `EINVAL`. Any other must be one that this library gave out.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use nix::errno::Errno;

use crate::stores::{Store, Tracer};
use crate::{Error, Id, Region, Result, Tracker};

fn errno(error: Error) -> Errno {
    match error {
        Error::Size(_) | Error::NoSuchBlock | Error::OutOfBounds => Errno::EINVAL,
        Error::OutOfMemory | Error::RegionFull(_) => Errno::ENOMEM,
        Error::NoSuchCheckpoint(_) => Errno::ENOENT,
        Error::Unavailable { cause, .. } => match cause.raw_os_error().map(Errno::from_raw) {
            Some(errno @ (Errno::EACCES | Errno::EPERM | Errno::EMFILE | Errno::ENOMEM)) => errno,
            _ if cause.kind() == std::io::ErrorKind::ResourceBusy => Errno::EBUSY,
            _ if cause.raw_os_error().is_none()
                && cause.kind() == std::io::ErrorKind::InvalidInput =>
            {
                Errno::EINVAL
            }
            _ => Errno::EOPNOTSUPP,
        },
    }
}

fn with<T, U>(it: Option<&mut T>, work: impl FnOnce(&mut T) -> Result<U>) -> Result<U, Errno> {
    work(it.ok_or(Errno::EINVAL)?).map_err(errno)
}

/// `Box::new` would abort if there were no memory.
fn boxed<T>(made: Result<T>) -> Result<Box<T>, Errno> {
    let (made, mut room) = (made.map_err(errno)?, Vec::new());
    room.try_reserve_exact(1).or(Err(Errno::ENOMEM))?;
    room.push(made);
    // SAFETY: a slice of one has the layout of its item.
    Ok(unsafe { Box::from_raw(Box::into_raw(room.into_boxed_slice()).cast()) })
}

fn status(result: Result<(), Errno>) -> c_int {
    result.map_or_else(|errno| -(errno as c_int), |()| 0)
}

fn or_null<T>(result: Result<T, Errno>) -> Option<T> {
    result.map_err(Errno::set).ok()
}

/// # Safety
/// `tracker` is null or a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wary_region_new(bytes: usize, tracker: *const c_char) -> Option<Box<Region>> {
    let tracker = if tracker.is_null() {
        Ok(Tracker::default())
    } else {
        // SAFETY: as the caller promises.
        let name = unsafe { CStr::from_ptr(tracker) }.to_string_lossy();
        name.parse().or(Err(Errno::EINVAL))
    };
    or_null(tracker.and_then(|tracker| boxed(Region::new(bytes, tracker))))
}

#[unsafe(no_mangle)]
extern "C" fn wary_region_alloc(region: Option<&mut Region>, bytes: usize) -> *mut c_void {
    let block = with(region, |region| {
        let block = region.alloc(bytes)?;
        region.as_ptr(block)
    });
    or_null(block).map_or(null_mut(), <*mut u8>::cast)
}

#[unsafe(no_mangle)]
extern "C" fn wary_region_free(region: Option<&mut Region>, block: *mut c_void) {
    if !block.is_null() {
        or_null(with(region, |region| {
            region.free(region.block_at(block.cast())?)
        }));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wary_checkpoint(region: Option<&mut Region>) -> i64 {
    with(region, Region::checkpoint).map_or_else(|errno| -(errno as i64), |id| id.0 as i64)
}

#[unsafe(no_mangle)]
extern "C" fn wary_restore(region: Option<&mut Region>, id: i64) -> c_int {
    status(with(region, |region| region.restore(Id(id as u64))))
}

#[unsafe(no_mangle)]
extern "C" fn wary_forget_before(region: Option<&mut Region>, id: i64) -> c_int {
    status(with(region, |region| region.forget_before(Id(id as u64))))
}

#[unsafe(no_mangle)]
extern "C" fn wary_region_destroy(_: Option<Box<Region>>) {}

#[unsafe(no_mangle)]
extern "C" fn wary_region_mark(
    region: Option<&mut Region>,
    start: *const c_void,
    bytes: usize,
) -> c_int {
    status(with(region, |region| region.mark(start.cast(), bytes)))
}

#[unsafe(no_mangle)]
extern "C" fn wary_region_set_tracing(region: Option<&mut Region>, on: c_int) {
    if let Some(region) = region {
        region.set_tracing(on != 0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn wary_tracer_new(period: u64) -> Option<Box<Tracer>> {
    or_null(boxed(Tracer::new(period)))
}

#[unsafe(no_mangle)]
extern "C" fn wary_tracer_set_on(tracer: Option<&mut Tracer>, on: c_int) -> c_int {
    status(with(tracer, |tracer| tracer.set_on(on != 0)))
}

type EachStore = extern "C" fn(*mut c_void, usize, usize);

#[unsafe(no_mangle)]
extern "C" fn wary_tracer_take(
    tracer: Option<&mut Tracer>,
    each: Option<EachStore>,
    context: *mut c_void,
) -> c_int {
    let is_complete = with(tracer, |tracer| {
        // Or the callback's own stores would be traced.
        let was_on = tracer.is_on();
        tracer.set_on(false)?;
        let trace = tracer.take()?;
        for &Store { address, size, .. } in &trace.stores {
            each.inspect(|each| each(context, address, size.unwrap_or(0)));
        }
        tracer.set_on(was_on).and(Ok(trace.is_complete()))
    });
    is_complete.map_or_else(|errno| -(errno as c_int), c_int::from)
}

#[unsafe(no_mangle)]
extern "C" fn wary_tracer_destroy(_: Option<Box<Tracer>>) {}
