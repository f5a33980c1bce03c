//! A file that takes its name only once it is whole.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::{Builder, TempPath};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Replacement {
    file: File,
    /// On Linux the file has no name yet, so even a killed process leaves nothing behind.
    temporary: Option<TempPath>,
    target: PathBuf,
}

impl Replacement {
    /// Through a link, it is the target that is made or replaced. The new file lets in nobody whom the old
    /// one, or the `source` of its contents, keeps out.
    pub fn create(path: &Path, source: Option<&Metadata>) -> io::Result<Replacement> {
        let target = follow_links(path)?;
        let old = match fs::metadata(&target) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?),
        };
        let (file, temporary) = system::create(folder(&target), old.as_ref(), source)?;
        Ok(Replacement { file, temporary, target })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let temporary = match self.temporary {
            Some(temporary) => temporary,
            None => Builder::new()
                .make_in(folder(&self.target), |name| system::give_name(&self.file, name))?
                .into_temp_path(),
        };
        temporary.persist(&self.target)?;
        // Not every system can sync a directory, and the file is in place either way.
        _ = File::open(folder(&self.target)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}

/// Unlike `canonicalize`, this takes a link whose target does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        // `file_name` looks past a final `/` or `/.`.
        let whole = path.as_os_str().as_encoded_bytes();
        let has_name = path.file_name().is_some_and(|name| whole.ends_with(name.as_encoded_bytes()));
        if !has_name || path.is_dir() {
            return Err(io::Error::new(ErrorKind::IsADirectory, "it names a directory; name a file in it"));
        }
        match fs::read_link(&path) {
            Ok(target) => path = folder(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(unix)]
mod system {
    use std::ffi::CString;
    use std::fs::Permissions;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};

    use super::*;

    const DESCRIPTORS: &str = "/proc/self/fd";

    pub fn create(
        folder: &Path,
        old: Option<&Metadata>,
        source: Option<&Metadata>,
    ) -> io::Result<(File, Option<TempPath>)> {
        let mut options = File::options();
        options.write(true).mode(if old.or(source).is_some() { 0o600 } else { 0o666 });
        let (file, temporary) = match unnamed(folder, options.clone()) {
            Some(file) => (file, None),
            None => {
                let named = Builder::new().make_in(folder, |name| options.create_new(true).open(name))?;
                let (file, name) = named.into_parts();
                (file, Some(name))
            }
        };
        // Only root may give a file away, and some file systems have neither owners nor modes.
        if let Some(model) = old.or(source) {
            _ = fchown(&file, None, Some(model.gid()));
            let group = file.metadata()?.gid();
            let allowed = |model: &Metadata| match model.mode() {
                mode if model.gid() == group => mode,
                mode => mode & (0o707 | mode << 3),
            };
            let mode = old.into_iter().chain(source).map(allowed).fold(0o777, |all, mode| all & mode);
            _ = file.set_permissions(Permissions::from_mode(mode));
            _ = fchown(&file, old.map(Metadata::uid), None);
        }
        Ok((file, temporary))
    }

    #[cfg(target_os = "linux")]
    fn unnamed(folder: &Path, mut options: fs::OpenOptions) -> Option<File> {
        options.custom_flags(libc::O_TMPFILE).open(folder).ok().filter(|_| Path::new(DESCRIPTORS).exists())
    }

    #[cfg(not(target_os = "linux"))]
    fn unnamed(_: &Path, _: fs::OpenOptions) -> Option<File> {
        None
    }

    pub fn give_name(file: &File, name: &Path) -> io::Result<()> {
        let from = CString::new(format!("{DESCRIPTORS}/{}", file.as_raw_fd()))?;
        let (to, here) = (CString::new(name.as_os_str().as_encoded_bytes())?, libc::AT_FDCWD);
        // SAFETY: both paths are C strings that outlive the call.
        match unsafe { libc::linkat(here, from.as_ptr(), here, to.as_ptr(), libc::AT_SYMLINK_FOLLOW) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

#[cfg(not(unix))]
mod system {
    use super::*;

    pub fn create(
        folder: &Path,
        _: Option<&Metadata>,
        _: Option<&Metadata>,
    ) -> io::Result<(File, Option<TempPath>)> {
        let (file, name) = Builder::new().tempfile_in(folder)?.into_parts();
        Ok((file, Some(name)))
    }

    pub fn give_name(_: &File, _: &Path) -> io::Result<()> {
        unreachable!("every file here has a name")
    }
}
