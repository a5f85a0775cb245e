//! Who may use a file: its owner, group, mode and ACL.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

#[derive(Debug)]
pub(super) struct Access {
    metadata: Metadata,
    #[cfg(target_os = "linux")]
    acl: acl::Acl,
}

impl Access {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        match fs::metadata(path) {
            Ok(metadata) => Ok(Some(Self {
                metadata,
                #[cfg(target_os = "linux")]
                acl: acl::Acl::of(path)?,
            })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Sets only what differs, since a file system without owners or modes refuses to set any.
    pub fn apply_to(&self, file: &File) -> io::Result<()> {
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            let (old, new) = (&self.metadata, file.metadata()?);
            if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
                fchown(file, Some(old.uid()), Some(old.gid()))?;
            }
        }
        #[cfg(target_os = "linux")]
        self.acl.apply_to(file)?;
        // The mode comes last, since the other two change it.
        if file.metadata()?.permissions() != self.metadata.permissions() {
            file.set_permissions(self.metadata.permissions())?;
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod acl {
    use std::fs::File;
    use std::io;
    use std::path::Path;

    use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr, getxattr};
    use rustix::io::Errno;

    /// The extended attributes that hold an ACL, on local file systems and on NFS.
    const NAMES: [&str; 2] = ["system.posix_acl_access", "system.nfs4_acl"];
    /// Linux allows no longer attribute.
    const MAX_VALUE_BYTES: usize = 64 << 10;

    /// The value for each of [`NAMES`].
    #[derive(Debug)]
    pub struct Acl(Vec<Option<Vec<u8>>>);

    impl Acl {
        pub fn of(path: &Path) -> io::Result<Self> {
            let values = NAMES.iter().map(|&name| read(|value| getxattr(path, name, value)));
            values.collect::<Result<_, _>>().map(Self)
        }

        pub fn apply_to(&self, file: &File) -> io::Result<()> {
            for (name, old) in NAMES.into_iter().zip(&self.0) {
                match old {
                    _ if *old == read(|value| fgetxattr(file, name, value))? => {}
                    Some(value) => fsetxattr(file, name, value, XattrFlags::empty())?,
                    // The new file has inherited its folder's default.
                    None => fremovexattr(file, name)?,
                }
            }
            Ok(())
        }
    }

    fn read(get: impl FnOnce(&mut [u8]) -> Result<usize, Errno>) -> io::Result<Option<Vec<u8>>> {
        let mut value = vec![0; MAX_VALUE_BYTES];
        match get(&mut value) {
            Ok(len) => Ok(Some(value[..len].to_vec())),
            Err(Errno::NODATA | Errno::NOTSUP) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}
