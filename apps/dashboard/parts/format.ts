import { type DeviceGrant, formatAge } from '#contracts';

const number = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });
const money = new Intl.NumberFormat('en', { minimumFractionDigits: 2, maximumFractionDigits: 4 });
const clockTime = new Intl.DateTimeFormat('en', { timeStyle: 'long', hourCycle: 'h23' });
const fullTime = new Intl.DateTimeFormat('en', { dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23' });

export const formatCount = (amount: number): string => number.format(amount);
export const formatUnits = (millis: number): string => number.format(millis / 1000);
export const formatShare = (millis: number): string => `${number.format(millis / 10)}%`;
export const formatPrice = (amount: number): string => money.format(amount);
export const formatClock = (instantMs: number): string => clockTime.format(instantMs);
export const formatInstant = (instantMs: number): string => fullTime.format(instantMs);

/** To the millisecond, as `berth audit --at` takes it. */
export const formatUtc = (instantMs: number): string =>
  new Date(instantMs).toISOString().replace('T', ' ').replace('Z', ' UTC');

/** `NODE_LOST` reads "Node lost". */
export function formatWord(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1).toLowerCase().replaceAll(/[_-]/g, ' ');
}

export function formatDevices(devices: DeviceGrant[] = []): string {
  return devices
    .map(({ gpuIndex, device, shareMillis = 1000 }) => {
      const name = gpuIndex === undefined ? device : `GPU ${gpuIndex}`;
      return shareMillis < 1000 ? `${name} (${formatShare(shareMillis)})` : name;
    })
    .join(', ');
}

/** To the minute, once seconds no longer matter. */
export function formatRoughly(durationMs: number): string {
  return formatAge(durationMs < 300_000 ? durationMs : Math.round(durationMs / 60_000) * 60_000);
}
