"""Histories over an encrypted remote, with changes of key and a forge that rewinds it."""

import memsync
from memsync.store.encrypted.key import Key
from tests.histories.world import Feature, rule
from tests.support.encrypted import move_branch, outer_commits, outer_head, readable_objects


class Encryption(Feature):
    chance = 0.25
    invariants = ("only ciphertext",)

    def __init__(self, world):
        super().__init__(world)
        self._offer(Key.generate().secret)  # Before any feature's first `migrate`.

    def _offer(self, key):
        """The person's own copy, which outlasts a lost `local/`."""
        for laptop in self.world.laptops:
            laptop.env["MEMSYNC_KEY"] = key

    @rule(1.5)
    def change_the_key(self, device):
        world, laptop = self.world, self.world.laptops[device]
        if len(world.remotes) > 1 or device in world.offline:  # An old remote would keep the old key.
            return
        world.run(device, memsync.encrypt, new_key=True)
        if (laptop.root / "local/key.next").exists():
            world.age_locks()
            world.sync(device)
        assert not (laptop.root / "local/key.next").exists(), "the next round did not finish the change of key"
        if (laptop.root / "local/key").exists():
            self._offer(key := (laptop.root / "local/key").read_text())
            for other in world.laptops:
                if (other.root / "local/key").exists():
                    (other.root / "local/key").write_text(key)

    @rule(1)
    def rewind_the_remote(self, device):
        """Some device must have what is lost, which a container that has gone does not."""
        remote, report = self.world.remotes[0], self.world.sync(device)
        if len(self.world.remotes) == 1 and report and report.complete and outer_head(remote):
            move_branch(remote, self.random.choice(outer_commits(remote)).id)
            self.world.log.append("the remote is rewound")
            for touch in self.world.touches:
                touch.heard_by.discard(memsync.get_remote(self.world.laptops[device].machine))

    def check_the_end(self):
        self.world.tried.add("only ciphertext")
        for remote in self.world.remotes:
            assert not readable_objects(remote)
