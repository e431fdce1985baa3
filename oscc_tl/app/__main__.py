from oscc_tl.app import main

if __name__ == "__main__":
    main()
