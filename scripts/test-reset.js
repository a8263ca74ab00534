// Runs before each test file. Files share Vitest's processes, and none may inherit what another has stubbed.
import { vi } from 'vitest';

vi.useRealTimers().restoreAllMocks().unstubAllEnvs().unstubAllGlobals();
