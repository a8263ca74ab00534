import { formatList, MAX_IMAGE_PROBLEM_LENGTH, type ImageOffer } from '#contracts';
import { canRead } from '../machine/permissions.js';
import type { TaskUser } from '../machine/task-user.js';
import type { WorkerOptions } from './options.js';

/** Each is undefined if it is not on PATH. */
type StorePrograms = Record<'skopeo' | 'umoci', string | undefined>;

/** It runs neither, since every start of a worker would wait for that. */
function problemWith(programs: StorePrograms, users: TaskUser[]): string | undefined {
  const missing = Object.entries(programs).flatMap(([name, path]) => (path ? [] : name));
  if (missing.length > 0) return `install ${formatList(missing)}, and restart the worker`;
  for (const [name, path = ''] of Object.entries(programs)) {
    const user = users.find((each) => !canRead(each, path));
    if (user) return `install ${name} where ${user.name} can run it, and not as ${path}`;
  }
  return undefined;
}

/** Adds what the image store can do to what containers can. */
export function imageOfferOf(
  containers: ImageOffer,
  programs: StorePrograms,
  { allowLocalImages }: Pick<WorkerOptions, 'allowLocalImages'>,
  users: TaskUser[],
): ImageOffer {
  const problems = [containers.problem, problemWith(programs, users)].filter(Boolean);
  return {
    ...containers,
    ...(problems.length > 0 && { problem: problems.join('; also ').slice(0, MAX_IMAGE_PROBLEM_LENGTH) }),
    ...(allowLocalImages.length > 0 && { sourceFolders: allowLocalImages }),
  };
}
