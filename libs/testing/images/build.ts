import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Header, type HeaderData, Pax } from 'tar';
import { execute } from '#servers';
import { findBusybox } from './programs.js';

const BLOCK_BYTES = 512;

const MEDIA_TYPES = {
  oci: {
    index: 'application/vnd.oci.image.index.v1+json',
    manifest: 'application/vnd.oci.image.manifest.v1+json',
    config: 'application/vnd.oci.image.config.v1+json',
    layer: 'application/vnd.oci.image.layer.v1.tar+gzip',
  },
  docker: {
    index: 'application/vnd.docker.distribution.manifest.list.v2+json',
    manifest: 'application/vnd.docker.distribution.manifest.v2+json',
    config: 'application/vnd.docker.container.image.v1+json',
    layer: 'application/vnd.docker.image.rootfs.diff.tar.gzip',
  },
};

/** A file's content, or any other entry of a tar file. A path that ends in a slash is a folder. */
export type LayerEntry = string | Buffer | (HeaderData & { content?: string | Buffer });
/** Entries by their paths, which are written as they are given. */
export type Layer = Record<string, LayerEntry>;

export const symlinkTo = (linkpath: string): LayerEntry => ({ type: 'SymbolicLink', linkpath });
export const script = (line: string): LayerEntry => ({ content: `#!/bin/sh\n${line}\n`, mode: 0o755 });

export interface ImageRecipe {
  /** As in the OCI specification: `Env`, `Entrypoint`, `Cmd`, `WorkingDir`, `User`, `StopSignal`. */
  config?: Record<string, unknown>;
  layers?: Layer[];
  /** Without the first layer, which has busybox in /bin, and accounts for root and nobody. */
  bare?: boolean;
  /** Default: this machine's. */
  architecture?: string;
  format?: keyof typeof MEDIA_TYPES;
  /** Default: gzip. */
  compression?: { mediaType: string; compress(tar: Buffer): Buffer };
}

export interface Blob {
  mediaType: string;
  digest: string;
  size: number;
  data: Buffer;
}

/** A manifest with its configuration and layers, or an index with its images. */
export interface TestImage extends Blob {
  platform?: { os: string; architecture: string };
  blobs: Blob[];
  images: TestImage[];
}

const digestOf = (data: Buffer): string => `sha256:${createHash('sha256').update(data).digest('hex')}`;
const descriptorOf = ({ mediaType, digest, size }: Blob): object => ({ mediaType, digest, size });

function blobOf(mediaType: string, content: Buffer | object): Blob {
  const data = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
  return { mediaType, digest: digestOf(data), size: data.length, data };
}

function tarOf(layer: Layer): Buffer {
  const blocks = Object.entries(layer).flatMap(([path, entry]) => {
    const { content = '', ...given } =
      typeof entry === 'string' || Buffer.isBuffer(entry) ? { content: entry } : entry;
    const data = Buffer.from(content);
    const usual = path.endsWith('/')
      ? ({ type: 'Directory', mode: 0o755 } as const)
      : ({ type: 'File', mode: 0o644 } as const);
    const fields = { ...usual, path, uid: 0, gid: 0, size: data.length, mtime: new Date(0), ...given };
    const block = Buffer.alloc(BLOCK_BYTES);
    const pax = new Header(fields).encode(block) ? [new Pax(fields).encode()] : [];
    return [...pax, block, data, Buffer.alloc(-data.length & (BLOCK_BYTES - 1))];
  });
  return Buffer.concat([...blocks, Buffer.alloc(2 * BLOCK_BYTES)]);
}

async function busyboxLayer(): Promise<Buffer> {
  const { command } = await findBusybox();
  const applets = (await execute({ command, args: ['--list'] })).split('\n').filter(Boolean);
  return tarOf({
    'bin/': '',
    ...Object.fromEntries(applets.map((name) => [`bin/${name}`, symlinkTo('busybox')])),
    'bin/busybox': { content: readFileSync(command), mode: 0o755 },
    'etc/': '',
    'etc/passwd': 'root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n',
    'etc/group': 'root:x:0:\nnogroup:x:65534:\n',
    'root/': { mode: 0o700 },
    'tmp/': { mode: 0o1777 },
  });
}

let busybox: Promise<Buffer> | undefined;

/** The same recipe gives the same digest. */
export async function buildImage(recipe: ImageRecipe = {}): Promise<TestImage> {
  const { architecture = process.arch === 'x64' ? 'amd64' : process.arch, layers = [] } = recipe;
  const types = MEDIA_TYPES[recipe.format ?? 'oci'];
  const { mediaType = types.layer, compress = (tar: Buffer) => gzipSync(tar, { level: 1 }) } =
    recipe.compression ?? {};
  const tars = [...(recipe.bare ? [] : [await (busybox ??= busyboxLayer())]), ...layers.map(tarOf)];
  const blobs = tars.map((tar) => blobOf(mediaType, compress(tar)));
  const platform = { os: 'linux', architecture };
  const config = blobOf(types.config, {
    ...platform,
    config: { Env: ['PATH=/bin'], ...recipe.config },
    rootfs: { type: 'layers', diff_ids: tars.map(digestOf) },
  });
  const manifest = blobOf(types.manifest, {
    schemaVersion: 2,
    mediaType: types.manifest,
    config: descriptorOf(config),
    layers: blobs.map(descriptorOf),
  });
  return { ...manifest, platform, blobs: [config, ...blobs], images: [] };
}

/** An image for several platforms. */
export function buildIndex(images: TestImage[], format: ImageRecipe['format'] = 'oci'): TestImage {
  const mediaType = MEDIA_TYPES[format].index;
  const manifests = images.map((image) => ({ ...descriptorOf(image), platform: image.platform }));
  return { ...blobOf(mediaType, { schemaVersion: 2, mediaType, manifests }), blobs: [], images };
}

/** Makes the folder an OCI layout whose one tag is this image, and gives its reference. */
export function writeLayout(folder: string, image: TestImage, tag = 'latest'): string {
  const all = (each: TestImage): Blob[] => [each, ...each.blobs, ...each.images.flatMap(all)];
  mkdirSync(join(folder, 'blobs/sha256'), { recursive: true });
  for (const { digest, data } of all(image))
    writeFileSync(join(folder, 'blobs', digest.replace(':', '/')), data);
  const manifests = [{ ...descriptorOf(image), annotations: { 'org.opencontainers.image.ref.name': tag } }];
  writeFileSync(join(folder, 'index.json'), JSON.stringify({ schemaVersion: 2, manifests }));
  writeFileSync(join(folder, 'oci-layout'), JSON.stringify({ imageLayoutVersion: '1.0.0' }));
  return `oci:${folder}:${tag}`;
}
