/** What the state keeps for a job or bundle, beside its spec. */
const OVERHEAD_BYTES = 1024;

export function weightOf(spec: object, entities = 1): number {
  return JSON.stringify(spec).length + entities * OVERHEAD_BYTES;
}

/** Roughly how much memory unfinished jobs and groups take, so that a flood can be refused. */
export class Backlog {
  totalBytes = 0;
  private readonly projects = new Map<string, number>();

  bytesOf(project: string): number {
    return this.projects.get(project) ?? 0;
  }

  add(project: string, bytes: number): void {
    this.totalBytes += bytes;
    const sum = this.bytesOf(project) + bytes;
    if (sum > 0) this.projects.set(project, sum);
    else this.projects.delete(project);
  }
}
