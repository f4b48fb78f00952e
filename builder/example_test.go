package builder_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"ncclbuild/builder"
	"ncclbuild/toolchain"
)

// Plan first, look at the plan, and then build exactly that.
func ExampleBuilder_BuildPlan() {
	machine, err := toolchain.Local()
	if err != nil {
		log.Fatal(err)
	}
	b := builder.New(machine, os.Stderr)
	defer b.Close()

	plan, err := b.Plan(context.Background(), builder.Request{Arch: "v100"})
	if err != nil {
		log.Fatalf("%v\nfix: %s", err, builder.FixOf(err))
	}
	if oldest, _ := toolchain.ParseVersion("12.1"); plan.CUDA.Less(oldest) {
		log.Fatalf("the plan uses CUDA %s, which is too old for us", plan.CUDA)
	}
	result, err := b.BuildPlan(context.Background(), plan)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Library)
}

// Install into a Python environment, and take the install back.
func ExampleBuilder_Install() {
	machine, err := toolchain.Local()
	if err != nil {
		log.Fatal(err)
	}
	b := builder.New(machine, os.Stderr)
	defer b.Close()

	installed, err := b.Install(context.Background(), builder.InstallRequest{Request: builder.Request{Python: ".venv"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("Python loads", installed.Loaded)

	if _, err := b.Rollback(context.Background(), builder.RollbackRequest{Place: builder.Place{Python: ".venv"}}); err != nil {
		log.Fatal(err)
	}
}

// With CUDA named by its version, no toolkit is needed.
func ExampleBuilder_Gencode() {
	b := builder.New(toolchain.Machine{}, io.Discard)
	defer b.Close()

	targets, _, err := b.Gencode(context.Background(), builder.Request{Arch: "Tesla V100", CUDA: "12.6"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(targets)
	// Output: -gencode=arch=compute_70,code=sm_70
}

func ExampleStatusOf() {
	b := builder.New(toolchain.Machine{}, io.Discard)
	defer b.Close()

	_, err := b.Plan(context.Background(), builder.Request{Fast: "very"})
	fmt.Println(builder.StatusOf(err) == builder.BadInput)
	fmt.Println(err)
	fmt.Println(builder.FixOf(err))
	// Output:
	// true
	// "very" is not auto, on or off
	// use one of those
}
