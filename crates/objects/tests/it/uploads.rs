//! Multipart uploads.

use bytes::Bytes;
use futures_util::TryStreamExt;
use objects::multipart::{self, Completion, ListedPart, MAX_PARTS, Part, Upload};
use objects::{Algorithm, Error, Expected, Headers, Object, Refusal, index};
use store::testing::Backend;
use uuid::Uuid;

use crate::{Fixture, TABLE, noise, now, pieces, replace};

store::on_both_stores!(parts_become_one_object, an_upload_ends_once);

const MIN_PART: usize = 5 << 20;

impl Fixture {
    pub async fn start_upload(&self, algorithm: Option<Algorithm>, composite: bool) -> Result<Upload, Error> {
        let (id, key, headers) = (Uuid::now_v7(), "key".into(), Headers::default());
        let upload = Upload { id, key, headers, algorithm, composite, created_at: now() };
        self.store.write(move |tx| Ok(multipart::create(tx, TABLE, &upload).map(|()| upload.clone())?)).await
    }

    pub async fn put_part(&self, upload: &Upload, number: u32, bytes: &Bytes) -> Result<Part, Error> {
        let expected = Expected { algorithms: vec![upload.kept_algorithm()], ..Expected::default() };
        let (id, staged) = (upload.id, self.objects.stage(pieces(bytes, 1 << 20), &expected).await?);
        self.store.write(move |tx| multipart::put_part(tx, id, number, &staged, now())).await
    }

    pub async fn complete(&self, upload: &Upload, completion: Completion) -> Result<Object, Error> {
        let upload = upload.clone();
        let complete = move |tx: &mut store::Tx| {
            let parts = multipart::parts(tx, upload.id, 0, MAX_PARTS)?;
            let staged = multipart::assemble(&upload, &parts, &completion)?;
            multipart::close(tx, upload.id, now())?;
            replace(tx, &upload.key, &staged)
        };
        self.store.write(complete).await
    }
}

pub fn listing(parts: &[&Part]) -> Completion {
    let listed =
        |part: &&Part| ListedPart { number: part.number, etag: part.etag.clone(), checksums: vec![] };
    Completion { parts: parts.iter().map(listed).collect(), ..Completion::default() }
}

async fn parts_become_one_object(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let (head, tail) = (noise(MIN_PART, 1), noise(100, 2));
    let whole = Bytes::from([head.clone(), tail.clone()].concat());
    let of_parts = [Algorithm::Sha1.checksum(&head).digest, Algorithm::Sha1.checksum(&tail).digest].concat();
    for (algorithm, composite, checksum) in [
        (None, false, Algorithm::Crc64Nvme.checksum(&whole).to_string()),
        (Some(Algorithm::Crc32c), false, Algorithm::Crc32c.checksum(&whole).to_string()),
        (Some(Algorithm::Sha1), true, format!("{}-2", Algorithm::Sha1.checksum(&of_parts))),
    ] {
        let upload = fixture.start_upload(algorithm, composite).await.unwrap();
        fixture.put_part(&upload, 7, &noise(9, 3)).await.unwrap();
        fixture.put_part(&upload, 5, &noise(9, 4)).await.unwrap();
        let last = fixture.put_part(&upload, 7, &tail).await.unwrap();
        let first = fixture.put_part(&upload, 2, &head).await.unwrap();
        let object = fixture.complete(&upload, listing(&[&first, &last])).await.unwrap();
        assert_eq!(fixture.reclaim().await.unwrap().released, 2, "the replaced part and the unlisted one");
        assert!(object.etag.ends_with("-2"));
        assert_eq!(object.checksum.as_ref().unwrap().to_string(), checksum);
        assert!(fixture.get("key").await == Some(whole.clone()));
        let seam = MIN_PART as u64;
        let across: Vec<Bytes> =
            fixture.objects.read(&object, seam - 3..seam + 3).try_collect().await.unwrap();
        assert_eq!(across.concat(), whole[MIN_PART - 3..MIN_PART + 3]);
    }
    fixture.assert_nothing_leaks().await;
}

#[tokio::test]
async fn a_wrong_completion_is_refused_and_can_be_corrected() {
    let fixture = Fixture::new(Backend::Sqlite).await;
    let upload = fixture.start_upload(None, false).await.unwrap();
    let one = &fixture.put_part(&upload, 1, &noise(10, 1)).await.unwrap();
    let two = &fixture.put_part(&upload, 2, &noise(10, 2)).await.unwrap();
    let changed = |change: &dyn Fn(&mut Completion)| {
        let mut completion = listing(&[two]);
        change(&mut completion);
        completion
    };
    for (completion, refusal) in [
        (listing(&[]), Refusal::InvalidPartOrder),
        (listing(&[two, one]), Refusal::InvalidPartOrder),
        (listing(&[one, one]), Refusal::InvalidPartOrder),
        (listing(&[one, two]), Refusal::PartTooSmall(1)),
        (changed(&|it| it.parts[0].number = 3), Refusal::InvalidPart(3)),
        (changed(&|it| it.parts[0].etag = one.etag.clone()), Refusal::InvalidPart(2)),
        (changed(&|it| it.parts[0].checksums = one.checksums.clone()), Refusal::InvalidPart(2)),
        (changed(&|it| it.checksum = one.checksums.first().cloned()), Refusal::BadDigest("CRC64NVME")),
        (changed(&|it| it.size = Some(11)), Refusal::WrongSize(10)),
    ] {
        let completed = fixture.complete(&upload, completion).await;
        assert!(matches!(&completed, Err(Error::Refused(found)) if *found == refusal), "{completed:?}");
    }
    fixture.complete(&upload, changed(&|it| it.checksum = two.checksums.first().cloned())).await.unwrap();
    assert_eq!(fixture.get("key").await, Some(noise(10, 2)));
}

async fn an_upload_ends_once(backend: Backend) {
    let fixture = Fixture::new(backend).await;
    let upload = fixture.start_upload(None, false).await.unwrap();
    let (id, written) = (upload.id, fixture.put_part(&upload, 1, &noise(10, 1)).await.unwrap().modified_at);
    assert_eq!(fixture.write(move |tx| multipart::get(tx, TABLE, "key", id)).await, Some(upload.clone()));
    assert_eq!(fixture.write(move |tx| multipart::get(tx, TABLE, "other", id)).await, None);
    assert_eq!(fixture.write(move |tx| multipart::get(tx, Uuid::nil(), "key", id)).await, None);
    assert_eq!(fixture.write(|tx| index::last_write(tx, TABLE)).await, Some(written));

    assert_eq!(fixture.write(move |tx| multipart::close_idle(tx, written - 1, 9, now())).await, 0);
    assert_eq!(fixture.write(move |tx| multipart::close_idle(tx, written, 9, now())).await, 1);
    assert!(!fixture.write(move |tx| multipart::close(tx, id, now())).await);
    let late = fixture.put_part(&upload, 2, &noise(10, 2)).await;
    assert!(matches!(late, Err(Error::Refused(Refusal::NoSuchUpload))));
    fixture.assert_nothing_leaks().await;
}
