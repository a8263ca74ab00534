import { createHash } from 'node:crypto';
import * as fs from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { bytesOfPath, childOf, parentOf, pathOfBytes, spellPath, type ArchiveEntry } from '#client/node';
import { BerthError } from '#contracts';

type FileEntry = Extract<ArchiveEntry, { kind: 'file' }>;

/** Something to put in place. A file or link waits in the staging folder. */
interface Step {
  path: string;
  staged?: string;
  mode?: number;
  replaces: boolean;
}

const lstat = (path: Buffer): fs.Stats | undefined => fs.lstatSync(path, { throwIfNoEntry: false });

async function digestOf(content: AsyncIterable<Uint8Array>): Promise<string> {
  const hash = createHash('sha256');
  for await (const piece of content) hash.update(piece);
  return hash.digest('hex');
}

/** A subfolder may be another file system. */
function move(from: Buffer, to: Buffer): void {
  try {
    fs.renameSync(from, to);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EXDEV') throw error;
    const stat = fs.lstatSync(from);
    if (stat.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(from, 'buffer'), to);
    else fs.copyFileSync(from, to, fs.constants.COPYFILE_EXCL);
    fs.lutimesSync(to, stat.atime, stat.mtime);
    fs.unlinkSync(from);
  }
}

/**
 * The folder that results are fetched into. They first go to a staging folder inside it, and are compared with what is
 * there. Only `apply` changes anything else, by renames that it takes back if one fails.
 */
export class Destination {
  /** What is there and differs. It is replaced if `apply` is called. */
  readonly differing: string[] = [];
  /** By path, those of them that were not recognized. */
  readonly unrecognized = new Map<string, string>();
  /** What must not be replaced, even on request, each with the reason. */
  readonly obstacles: string[] = [];
  /** How many files are there already, and equal. */
  equalFiles = 0;

  /** The first folder that had to be made for the root. */
  private readonly madeFolder: string | undefined;
  private readonly staging: string;
  private readonly steps: Step[] = [];
  /** `git` is a repository's own folder that is already there. Hooks and settings in it are run unasked. */
  private readonly folders = new Map<string, 'present' | 'git' | 'new'>([['', 'present']]);
  private readonly files = new Set<string>();
  private applied = false;
  private holdsOriginals = false;

  constructor(private readonly root: string) {
    if (fs.existsSync(root) && !fs.statSync(root).isDirectory())
      throw new BerthError('invalid', `--into: ${root} is not a folder`);
    this.madeFolder = fs.mkdirSync(root, { recursive: true });
    this.staging = fs.mkdtempSync(`${root}/.berth-fetch-`);
  }

  /** A deletion is passed over. */
  async add(entry: ArchiveEntry, under: string): Promise<void> {
    const path = childOf(under, entry.path);
    if (entry.kind === 'deleted') return;
    if (entry.kind === 'folder') return this.addFolder(path, entry.mode | 0o700);
    if (entry.kind === 'hard-link' || this.files.has(path) || this.folders.has(path))
      throw this.malformed(path);
    this.addFolder(parentOf(path));
    this.files.add(path);

    const staged = `${this.staging}/${this.files.size}`;
    const present = this.present(path);
    let equal;
    if (entry.kind === 'link') {
      fs.symlinkSync(bytesOfPath(entry.target), staged);
      equal = this.isLinkTo(path, present, entry.target);
    } else {
      const digest = await this.stage(entry, staged);
      // As in git, of a mode only the right to execute counts.
      const alike =
        present?.isFile() && present.size === entry.sizeBytes && !((present.mode ^ entry.mode) & 0o100);
      equal = alike && (await digestOf(fs.createReadStream(this.at(path)))) === digest;
    }
    if (!equal) return this.plan({ path, staged, replaces: !!present }, present);
    this.equalFiles++;
    fs.unlinkSync(staged);
  }

  /** Notes that what is there is still this result of an earlier run, and so nobody's work. */
  async recognize(entry: ArchiveEntry, under: string): Promise<void> {
    const path = childOf(under, entry.path);
    const present = this.unrecognized.has(path) ? this.present(path) : undefined;
    const isSame =
      entry.kind === 'file'
        ? present?.isFile() &&
          present.size === entry.sizeBytes &&
          (await digestOf(entry.content)) === (await digestOf(fs.createReadStream(this.at(path))))
        : entry.kind === 'link' && this.isLinkTo(path, present, entry.target);
    if (isSame) this.unrecognized.delete(path);
  }

  /** It does not yield, so that no signal comes between its steps. */
  apply(): void {
    const undo: (() => void)[] = [];
    try {
      for (const [index, { path, staged, mode, replaces }] of this.steps.entries()) {
        const [at, original] = [this.at(path), bytesOfPath(this.staging, `original-${index}`)];
        const present = lstat(at);
        // Also where two names are one, on a file system that ignores case.
        if (present && (!replaces || present.isDirectory()))
          throw new BerthError(
            'conflict',
            `${this.shown(path)} appeared during the fetch, or two results share that name`,
          );
        if (present) {
          move(at, original);
          undo.push(() => move(original, at));
        }
        if (staged === undefined) fs.mkdirSync(at, { mode });
        else move(bytesOfPath(staged), at);
        undo.push(() => (staged === undefined ? fs.rmdirSync(at) : fs.unlinkSync(at)));
      }
      this.applied = true;
    } catch (error) {
      this.takeBack(undo, error as Error);
      throw error;
    }
  }

  /** Leaves nothing of its own behind. */
  close(): void {
    if (this.holdsOriginals) return;
    fs.rmSync(this.staging, { recursive: true, force: true });
    if (this.applied || this.madeFolder === undefined) return;
    const above = dirname(resolve(this.madeFolder));
    for (
      let folder = resolve(this.root);
      folder !== above && fs.readdirSync(folder).length === 0;
      folder = dirname(folder)
    )
      fs.rmdirSync(folder);
  }

  private takeBack(undo: (() => void)[], cause: Error): void {
    try {
      for (const step of undo.reverse()) step();
    } catch (error) {
      this.holdsOriginals = true;
      const problem = `${cause.message}, and it cannot be taken back: ${(error as Error).message}`;
      throw new BerthError('conflict', `${problem}. The files that were replaced are in ${this.staging}`);
    }
  }

  private addFolder(path: string, mode?: number): void {
    if (this.folders.has(path)) return;
    if (this.files.has(path)) throw this.malformed(path);
    this.addFolder(parentOf(path));
    const present = this.present(path);
    if (present?.isDirectory()) {
      const inGit = /(^|\/)\.git$/i.test(path) || this.folders.get(parentOf(path)) === 'git';
      this.folders.set(path, inGit ? 'git' : 'present');
    } else {
      this.folders.set(path, 'new');
      this.plan({ path, mode, replaces: !!present }, present);
    }
  }

  private plan(step: Step, present: fs.Stats | undefined): void {
    const shown = this.shown(step.path);
    if (this.folders.get(parentOf(step.path)) === 'git' || (present && /(^|\/)\.git$/i.test(step.path)))
      this.obstacles.push(`${shown} belongs to a git repository here`);
    else if (present?.isDirectory()) this.obstacles.push(`${shown} is a folder here, but not in the results`);
    else if (present) {
      const name = present.isSymbolicLink() ? `${shown} (a link here)` : shown;
      this.differing.push(name);
      this.unrecognized.set(step.path, name);
    }
    this.steps.push(step);
  }

  /** Gives the content's digest. */
  private async stage({ content, mode, mtimeMs }: FileEntry, staged: string): Promise<string> {
    const hash = createHash('sha256');
    const descriptor = fs.openSync(staged, 'wx', mode);
    try {
      for await (const piece of content) {
        hash.update(piece);
        fs.writeFileSync(descriptor, piece);
      }
      fs.futimesSync(descriptor, new Date(), new Date(mtimeMs));
    } finally {
      fs.closeSync(descriptor);
    }
    return hash.digest('hex');
  }

  private isLinkTo(path: string, present: fs.Stats | undefined, target: string): boolean {
    return !!present?.isSymbolicLink() && pathOfBytes(fs.readlinkSync(this.at(path), 'buffer')) === target;
  }

  /** Never looks through a link: what takes a link's place is a new folder. */
  private present(path: string): fs.Stats | undefined {
    return this.folders.get(parentOf(path)) === 'new' ? undefined : lstat(this.at(path));
  }

  private malformed(path: string): BerthError {
    return new BerthError('bad-archive', `the results are damaged at ${spellPath(path)}`);
  }

  private shown(path: string): string {
    return spellPath(join(this.root, path));
  }

  private at(path: string): Buffer {
    return bytesOfPath(this.root, path);
  }
}
