import { z } from 'zod';
import { text } from './names.js';

export const imageDigest = z
  .string()
  .regex(/^sha256:[0-9a-f]{64}$/, 'must be sha256: and 64 digits of lower-case hex');

/** A path of the node, as it appears inside an image. A source that starts with `~` is in the task's home. */
const mount = z.strictObject({
  source: z.string(),
  target: z.string(),
  readOnly: z.literal(true).optional(),
});
export type Mount = z.infer<typeof mount>;

/** The OCI image that a job's tasks run in. */
export const imageSpec = z.strictObject({
  /** As skopeo spells it, with its transport: `docker://docker.io/library/python:3`, or `oci:/srv/images/app:v1`. */
  reference: z.string(),
  /** Of its manifest or index, once that is known. */
  digest: imageDigest.optional(),
  /** In place of the image's own. Empty, it has none. */
  entrypoint: z.array(z.string()).optional(),
  mounts: z.array(mount).optional(),
  /** The job's `cwd` is only where it was submitted from, so a task starts in the image's folder if that names one. */
  cwdIsDefault: z.literal(true).optional(),
});
export type ImageSpec = z.infer<typeof imageSpec>;

export const imageName = imageSpec.pick({ reference: true, digest: true });
export type ImageName = z.infer<typeof imageName>;

/** As one would type it after `--image`. */
export function formatImage({ reference }: ImageName): string {
  return reference.replace(/^docker:\/\/(docker\.io\/library\/(?=[^/]*$))?/, '');
}

/** With the digest that its tag was resolved to, if it was. */
export function formatPinnedImage(image: ImageName): string {
  const { reference, digest } = image;
  return digest && !reference.endsWith(digest) ? `${formatImage(image)} (${digest})` : formatImage(image);
}

export function formatMount({ source, target, readOnly }: Mount): string {
  return `${source}${target === source ? '' : `:${target}`}${readOnly ? ':ro' : ''}`;
}

const folders = z.array(text(4096).min(1)).max(256);

/** Of each problem in an image offer. */
export const MAX_IMAGE_PROBLEM_LENGTH = 500;

/** What a worker can do with images. */
export const imageOffer = z.strictObject({
  /** Why it can run none, and what to do about that, as a phrase that follows "cannot run images:". */
  problem: text(MAX_IMAGE_PROBLEM_LENGTH).min(1).optional(),
  /** Why it cannot pass its GPUs into one, likewise. */
  gpuProblem: text(MAX_IMAGE_PROBLEM_LENGTH).min(1).optional(),
  /** Jobs may mount what is in these folders. */
  mountFolders: folders.optional(),
  /** Jobs may name images that are files in these folders. */
  sourceFolders: folders.optional(),
});
export type ImageOffer = z.infer<typeof imageOffer>;

const LOCAL_SOURCE = /^(?:oci|oci-archive|docker-archive):([^:]*)|^dir:(.*)/s;

/** The file or folder on the node that a reference names. Undefined if it names a registry. */
export function localSourceOf(reference: string): string | undefined {
  const [, withTag, plain] = LOCAL_SOURCE.exec(reference) ?? [];
  return withTag ?? plain;
}

/** By their text, so both must be absolute and without `.`, `..` or a last slash. */
export function isWithin(path: string, folder: string): boolean {
  return folder === '/' || path === folder || path.startsWith(`${folder}/`);
}
