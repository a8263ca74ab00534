import { setTimeout as sleep } from 'node:timers/promises';
import {
  DeleteObjectCommand,
  GetObjectCommand,
  NoSuchKey,
  PutObjectCommand,
  S3Client,
  S3ServiceException,
} from '@aws-sdk/client-s3';
import pLimit from 'p-limit';
import { blobId, blobName, type BlobKey, type BlobStore } from './blob-store.js';

const TIMEOUT_MS = 20_000;
const CHECK_MS = 3000;
const DELETES_AT_ONCE = 8;
/** No row names it, so it is always the same: if gcs stops in the middle of a check, the next check deletes it. */
const CHECK_KEY: BlobKey = { id: blobId('check'), part: 0 };

export interface S3Settings {
  /** `s3://bucket/prefix`. */
  url: string;
  /** Of any service but Amazon's own. */
  endpoint?: string;
  region?: string;
  /** Without these the client looks where every AWS tool does, such as for the machine's role. */
  credentials?: { accessKeyId: string; secretAccessKey: string };
}

/** One object for each blob. It uses only the three calls that every S3-compatible service has. */
export class S3BlobStore implements BlobStore {
  private readonly client: S3Client;
  private readonly bucket: string;
  private readonly prefix: string[];

  constructor({ url, endpoint, region, credentials }: S3Settings) {
    const [bucket = '', ...prefix] = url.slice('s3://'.length).split('/').filter(Boolean);
    this.bucket = bucket;
    this.prefix = prefix;
    // Its notice is about later versions than the pinned one, and would break into a log of JSON lines.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
    this.client = new S3Client({
      ...{ endpoint, credentials, region: region ?? 'us-east-1' },
      forcePathStyle: endpoint !== undefined,
      followRegionRedirects: true,
      // Many services refuse the optional checksums. The signature covers the body all the same.
      requestChecksumCalculation: 'WHEN_REQUIRED',
      responseChecksumValidation: 'WHEN_REQUIRED',
    });
  }

  /** Tries each call once. Gives why the settings can never work; a service that is merely away may come back. */
  async refusal(): Promise<string | undefined> {
    const tries = async (): Promise<undefined> => {
      await this.put(CHECK_KEY, new Uint8Array(1));
      await this.delete([CHECK_KEY]);
      await this.get(CHECK_KEY);
    };
    const cause = tries().catch((error: Error) => {
      const isFinal =
        error instanceof S3ServiceException
          ? error.$fault === 'client'
          : error.name === 'CredentialsProviderError';
      return isFinal ? `${error.name}: ${error.message}` : undefined;
    });
    return Promise.race([cause, sleep(CHECK_MS, undefined)]);
  }

  async put(key: BlobKey, data: Uint8Array): Promise<void> {
    await this.client.send(new PutObjectCommand({ ...this.objectOf(key), Body: data }), inTime());
  }

  async get(key: BlobKey): Promise<Uint8Array | undefined> {
    try {
      const { Body } = await this.client.send(new GetObjectCommand(this.objectOf(key)), inTime());
      return await Body?.transformToByteArray();
    } catch (error) {
      if (error instanceof NoSuchKey) return undefined;
      throw error;
    }
  }

  async delete(keys: BlobKey[]): Promise<void> {
    await pLimit(DELETES_AT_ONCE).map(keys, (key) =>
      this.client.send(new DeleteObjectCommand(this.objectOf(key)), inTime()),
    );
  }

  private objectOf(key: BlobKey): { Bucket: string; Key: string } {
    return { Bucket: this.bucket, Key: [...this.prefix, blobName(key)].join('/') };
  }
}

const inTime = (): { abortSignal: AbortSignal } => ({ abortSignal: AbortSignal.timeout(TIMEOUT_MS) });
