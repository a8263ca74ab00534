import { counted, formatAge, formatBytes, formatDuration, type Drain, type Result } from '#contracts';

export function formatExactBytes(bytes: number): string {
  return bytes < 1024 ? counted(bytes, 'byte') : `${bytes} bytes (${formatBytes(bytes)})`;
}

export function ago(instantMs: number): string {
  return `${formatAge(Date.now() - instantMs)} ago`;
}

export function shortened(text: string, maxLength: number): string {
  const characters = [...text];
  return characters.length > maxLength ? `${characters.slice(0, maxLength - 3).join('')}...` : text;
}

/** In UTC, to the second. */
export function formatTime(atMs: number): string {
  return new Date(atMs).toISOString().replace(/\.\d+/, '');
}

/** Such as "2027-03-01T17:00:00Z (in 2h)". */
export function formatDue(atMs: number): string {
  const leftMs = atMs - Date.now();
  return `${formatTime(atMs)} (${leftMs > 0 ? `in ${formatDuration(leftMs)}` : 'passed'})`;
}

export function formatDeadline({ deadlineAtMs }: Drain): string {
  return deadlineAtMs === undefined ? 'none' : formatDue(deadlineAtMs);
}

export function describeCaller({ actor, role, projects, account }: Result<'whoami'>): string {
  const scope = projects ? ` in ${projects.join(', ')}` : '';
  return `${actor} (${role}${scope}${account ? `; Unix account ${account}` : ''})`;
}
