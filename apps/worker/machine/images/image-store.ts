// An image reaches a task in two steps, each a folder of the cache. Its download is skopeo's work. Its unpacked files
// are umoci's, and are for one project and one user. Both tools run as the task's user, so a hostile image meets no
// privilege. A download that needed no project's login is kept, for other projects to unpack; any other goes once it
// is unpacked.
import { basename, join } from 'node:path';
import { LRUCache } from 'lru-cache';
import pLimit, { type LimitFunction } from 'p-limit';
import { retry } from '#runtime';
import { type Launch, NoRoomForImage } from '../../core/index.js';
import type { TaskUsers } from '../accounts/task-users.js';
import type { Secrets } from '../secrets.js';
import type { TaskUser } from '../task-user.js';
import { type CacheParts, ImageCache } from './cache.js';
import { AUTH_SECRET, loginFor } from './credentials.js';
import { diskFull, isDiskFull, TransientFailure, UnusableImage } from './failures.js';
import type { ImageContents } from './manifests.js';
import { type ImageRequest, repositoryOf } from './request.js';
import { BLOBS, Source } from './source.js';
import { ROOTFS, unpack, type UnpackTools } from './unpack.js';
import type { UnpackedImage } from './unpacked-image.js';
import { type Room, Workplace, type WorkplaceSettings } from './workplace.js';

/** One project, or its slow registry, cannot take all the turns. */
const AT_ONCE = { resolve: { node: 16, project: 4 }, pull: { node: 4, project: 2 } };
const TRIES = 3;
const STALL_MS = 120_000;
const RETRY_MS = 1000;
/** So that an array does not download a bad image anew for each wave of its tasks. */
const REMEMBERED_REFUSALS = { max: 256, ttl: 600_000 };

export interface ImageStoreParts extends CacheParts {
  perl: string;
  /** Absent if the node lacks one. */
  tools?: UnpackTools;
  users: Pick<TaskUsers, 'of'>;
  secrets: Pick<Secrets, 'read'>;
  /** Of `--allow-local-images`. */
  localFolders: string[];
  maxImageBytes: number;
  stallMs?: number;
}

type ImageLaunch = Pick<Launch, 'attempt' | 'project' | 'account' | 'image'>;

interface Pull extends ImageRequest {
  digest: string;
  user: TaskUser | undefined;
}

class Turns {
  private readonly node: LimitFunction;
  private readonly projects = new Map<string, LimitFunction>();

  constructor(private readonly most: { node: number; project: number }) {
    this.node = pLimit(most.node);
  }

  take<T>(project: string, work: () => Promise<T>): Promise<T> {
    const limit = this.projects.get(project) ?? pLimit(this.most.project);
    this.projects.set(project, limit);
    return limit(() => this.node(work));
  }
}

function failure(action: string, { image }: ImageLaunch, error: unknown): Error {
  const cause = !(error instanceof NoRoomForImage) && isDiskFull(error) ? diskFull() : (error as Error);
  const message = `cannot ${action} the image ${image?.reference.replace(/^docker:\/\//, '')}: ${cause.message}`;
  return cause instanceof NoRoomForImage ? new NoRoomForImage(message) : new Error(message);
}

/** The node's images. Each call rejects with one line that names the image and the cause. */
export class ImageStore {
  private readonly cache: ImageCache;
  private readonly settings: WorkplaceSettings;
  private readonly pulled = new Map<string, UnpackedImage>();
  private readonly refusals = new LRUCache<string, Error>(REMEMBERED_REFUSALS);
  private readonly turns = { resolve: new Turns(AT_ONCE.resolve), pull: new Turns(AT_ONCE.pull) };

  constructor(private readonly parts: ImageStoreParts) {
    const { perl, maxImageBytes, stallMs = STALL_MS } = parts;
    this.settings = { perl, maxImageBytes, stallMs };
    this.cache = new ImageCache(parts);
  }

  /** The digest that the image's reference stands for now. */
  async resolve(launch: ImageLaunch, signal: AbortSignal): Promise<string> {
    try {
      const user = await this.parts.users.of(launch);
      const request = this.requestOf(launch, user);
      return await this.turns.resolve.take(launch.project, () =>
        this.cache.withScratch(signal, (room) =>
          this.retried(room, () =>
            this.sourceOf(request, new Workplace(this.settings, room, user)).resolve(),
          ),
        ),
      );
    } catch (error) {
      throw failure('find', launch, error);
    }
  }

  /** Makes the image of that digest ready for `unpackedFor`, until `release`. */
  async pull(launch: ImageLaunch, signal: AbortSignal): Promise<void> {
    const { attempt, project, image } = launch;
    let key = '';
    try {
      const { reference = '', digest } = image ?? {};
      if (!digest) throw new Error('its digest is not known');
      const user = await this.parts.users.of(launch);
      key = `${repositoryOf(reference) ?? reference}@${digest} for ${project} as ${user?.uid ?? 'the worker'}`;
      const refusal = this.refusals.get(key);
      if (refusal) throw refusal;
      const hold = await this.cache.acquire(key, signal, async (room) => {
        try {
          const pull = { ...this.requestOf(launch, user), digest, user };
          return await this.turns.pull.take(project, () => this.make(room, pull));
        } catch (error) {
          if (error instanceof UnusableImage) this.refusals.set(key, error);
          throw error;
        }
      });
      if (signal.aborted) await hold.release();
      signal.throwIfAborted();
      hold.giveTo(attempt);
      this.pulled.set(attempt, { rootfs: join(hold.folder, ROOTFS), config: hold.contents.config });
    } catch (error) {
      throw failure('pull', launch, error);
    }
  }

  /** Throws unless `pull` has succeeded for the attempt. */
  unpackedFor(attempt: string): UnpackedImage {
    const image = this.pulled.get(attempt);
    if (!image) throw new Error('its image has not been pulled');
    return image;
  }

  release(attempt: string): void {
    this.pulled.delete(attempt);
    this.cache.releaseAttempt(attempt);
  }

  close(): Promise<void> {
    return this.cache.close();
  }

  private async make(room: Room, pull: Pull): Promise<ImageContents> {
    const { reference, digest, login, user } = pull;
    const repository = repositoryOf(reference);
    const keyFor = (who: string): string => `${repository ?? reference}@${digest} as fetched ${who}`;
    const [anonymous, own] = [keyFor('without a login'), keyFor(`for ${basename(room.folder)}`)];
    // A tool of the worker's own user may have used the worker's login.
    const usual = !repository || login ? own : user ? anonymous : keyFor('by the worker');
    const first = repository && this.cache.has(anonymous) ? anonymous : usual;
    const isOthers = this.cache.has(first);
    const place = new Workplace(this.settings, room, user);
    try {
      return await this.unpackFrom(first, first !== own, place, pull);
    } catch (error) {
      // Another project's tasks could have spoiled its download, or ended it.
      if (!isOthers || room.signal.aborted || error instanceof NoRoomForImage) throw error;
      await place.clear();
      return this.unpackFrom(own, false, place, pull);
    }
  }

  private async unpackFrom(
    key: string,
    isKept: boolean,
    place: Workplace,
    pull: Pull,
  ): Promise<ImageContents> {
    const { signal } = place.room;
    const download = await this.cache.acquire(key, signal, (room) => this.download(room, pull));
    try {
      if (!isKept) download.spoil();
      await unpack(this.tools, place, join(download.folder, BLOBS), download.contents);
      return download.contents;
    } catch (error) {
      if (!signal.aborted) download.spoil();
      throw error;
    } finally {
      await download.release();
    }
  }

  private async download(room: Room, pull: Pull): Promise<ImageContents> {
    const { reference, digest, project, user } = pull;
    this.parts.host.log.info({ reference, digest, project }, 'pulling an image');
    const place = new Workplace(this.settings, room, user);
    return this.retried(room, async () => {
      await place.clear();
      return this.sourceOf(pull, place).download(digest);
    });
  }

  private retried<T>({ signal }: Room, work: () => Promise<T>): Promise<T> {
    let tries = 0;
    const retryIf = (error: unknown): boolean =>
      error instanceof TransientFailure && tries < TRIES && !signal.aborted;
    const policy = {
      delayMs: RETRY_MS,
      maxDelayMs: RETRY_MS * 2 ** TRIES,
      warning: 'cannot get an image',
      retryIf,
    };
    return retry(this.parts.host, policy, () => {
      tries++;
      return work();
    });
  }

  private requestOf({ project, image }: ImageLaunch, user: TaskUser | undefined): ImageRequest {
    const { reference = '' } = image ?? {};
    const repository = repositoryOf(reference);
    const secret = repository && this.parts.secrets.read(project, AUTH_SECRET, user);
    return { reference, project, login: secret ? loginFor(secret, repository, project) : undefined };
  }

  private sourceOf(request: ImageRequest, place: Workplace): Source {
    return new Source({ skopeo: this.tools.skopeo, localFolders: this.parts.localFolders }, request, place);
  }

  private get tools(): UnpackTools {
    if (!this.parts.tools) throw new Error('the node lacks skopeo or umoci');
    return this.parts.tools;
  }
}
